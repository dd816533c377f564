// Runs the engine in several Workers at once and ends them. The main thread never loads the addon,
// so Node also unloads it between rounds.
const { once } = require('node:events');
const { readdirSync, statSync } = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');

const ENDINGS = {
  /** At any moment from loading the addon onwards. */
  async early(worker, index) {
    await once(worker, 'message');
    await sleep(index % 8);
    await worker.terminate();
  },
  async terminate(worker, index) {
    await new Promise((resolve) => worker.on('message', (said) => said === 'busy' && resolve()));
    await sleep(index % 8);
    await worker.terminate();
  },
  exit: (worker) => once(worker, 'exit'),
};

/** Leaves out files: detect-libc closes one in the background, which termination can cancel. */
const countDescriptors = () =>
  readdirSync('/dev/fd').filter(
    (fd) => statSync(`/dev/fd/${fd}`, { throwIfNoEntry: false })?.isFile() === false,
  ).length;

async function main({ url, options, ending }) {
  const descriptors = [];
  let ended = 0;
  for (let round = 0; round < 4; round++) {
    const runs = Array.from({ length: 4 }, async (_, index) => {
      const worker = new Worker(__filename, { workerData: { url, options, ending } });
      await ENDINGS[ending](worker, round * 4 + index);
      ended++;
    });
    await Promise.all(runs);
    descriptors.push(countDescriptors());
  }
  console.log(JSON.stringify({ ended, leaked: descriptors.at(-1) - descriptors[0] }));
}

if (isMainThread) {
  void main(JSON.parse(process.argv[2]));
} else {
  const traffic = require('./traffic.cjs');
  parentPort.postMessage('loading');
  void traffic(workerData.url, workerData.options, () => {
    if (workerData.ending === 'exit') process.exit();
    parentPort.postMessage('busy');
  });
}
