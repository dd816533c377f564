// Writes to a socket that is shut for writing, in a process that SIGPIPE would kill.
const { selectEngine } = require('../../../dist/engine/select.js');

const { port, options } = JSON.parse(process.argv[2]);
// Removing a signal's last listener restores the system's default, not Node's.
const listener = () => {};
process.on('SIGPIPE', listener).off('SIGPIPE', listener);

const wire = selectEngine(options.engine, options.io).engine.open(
  { address: '127.0.0.1', port },
  {
    onOpen() {
      wire.end();
      wire.write(Buffer.from('PING\r\n'), 0, 6);
    },
    onClose: ({ reason }) => console.log(JSON.stringify(reason)),
  },
);
