// Throws from a wire's callback and from what the callback queues, with async hooks switched on.
const { AsyncLocalStorage } = require('node:async_hooks');
const { selectEngine } = require('../../../dist/engine/select.js');

const { port, options } = JSON.parse(process.argv[2]);
const fail = (message) => () => {
  throw new Error(message);
};
const steps = [
  () => process.nextTick(fail('tick')),
  () => queueMicrotask(fail('microtask')),
  () => Promise.resolve().then(fail('promise')),
  fail('callback'),
];
const ping = () => wire.write(Buffer.from('PING\r\n'), 0, 6);
const caught = [];

process.on('uncaughtException', (error) => {
  caught.push(error.message);
  if (steps.length > 0) return ping();
  wire.destroy();
  console.log(JSON.stringify(caught));
});
new AsyncLocalStorage().enterWith('store');
const wire = selectEngine(options.engine, options.io).engine.open(
  { address: '127.0.0.1', port },
  { onOpen: ping, onReplies: () => steps.shift()(), onClose: () => process.exit(1) },
);
