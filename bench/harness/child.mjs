// The process of one client on one row.
import { createMeasure } from './measure.mjs';
import { rpc } from './rpc.mjs';

const [suiteName, rowName, clientName] = process.argv.slice(2);
const sessions = [];
let client, row, shared;

async function openSession(index, variant) {
  const context = {
    ...shared,
    row,
    variant,
    key: `${clientName.replace(/\W/g, '')}${index}`,
    redis: (...args) => call('redis', ...args),
    remote: (argument, n = 0) => call('remote', n, index, variant, argument),
  };
  context.measure = createMeasure(context);
  return { context, opened: await (row.open ? row.open(client, context) : client.open(context)) };
}

const call = rpc(process, {
  async load(values) {
    const { default: suite } = await import(`../suites/${suiteName}.mjs`);
    client = suite.clients[clientName];
    row = suite.rows.find(({ name }) => name === rowName);
    shared = values;
  },
  async run(index, variant, round) {
    const { opened, context } = await (sessions[index] ??= openSession(index, variant));
    return (client.run ?? row.run)(opened, Object.assign(context, round));
  },
  async remote(index, variant, argument) {
    const { opened, context } = await (sessions[index] ??= openSession(index, variant));
    return row.remote(opened, context, argument);
  },
});

process.on('disconnect', async () => {
  const closing = sessions.map(async (session) => (await session).opened?.close?.());
  await Promise.race([Promise.allSettled(closing), new Promise((end) => setTimeout(end, 1000))]);
  process.exit();
});
