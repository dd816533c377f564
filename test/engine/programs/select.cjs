// Reports which engine `connect` gives, or why it gives none.
const { connect } = require('hiqueue');

const { url, options } = JSON.parse(process.argv[2]);

connect(url, options).then(
  async (client) => {
    const { engine, fallbackReason } = client;
    console.log(JSON.stringify({ engine, fallbackReason, pong: await client.command(['PING']) }));
    await client.close();
  },
  ({ code, message }) => console.log(JSON.stringify({ code, message })),
);
