// Ends the process under traffic, on the main thread and in two Workers.
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
const traffic = require('./traffic.cjs');

const { url, options, ending } = workerData ?? JSON.parse(process.argv[2]);

if (isMainThread) {
  const idle = new Set([0, 1]);
  for (const index of idle) {
    const worker = new Worker(__filename, { workerData: { url, options } });
    worker.on('message', () => idle.delete(index));
  }
  void traffic(url, options, () => {
    if (idle.size > 0) return;
    if (ending === 'exit') process.exit(42);
    throw new Error('the planned end');
  });
} else {
  void traffic(url, options, () => parentPort.postMessage('busy'));
}
