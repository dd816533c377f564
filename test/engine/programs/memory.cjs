// Repeats a piece of work, and reports what the process holds after each round of it.
const assert = require('node:assert');
const { randomUUID } = require('node:crypto');
const { readdirSync } = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { connect } = require('hiqueue');
const { selectEngine } = require('../../../dist/engine/select.js');

const { url, port, options, work } = JSON.parse(process.argv[2]);
const { engine } = selectEngine(options.engine, options.io);
const echo = (size) => Buffer.from(`*2\r\n$4\r\nECHO\r\n$${size}\r\n${'a'.repeat(size)}\r\n`);
const commands = [echo(10), echo(100_000)];
const QUIT = Buffer.from('QUIT\r\n');
let listeners = 0;
const registry = new FinalizationRegistry(() => listeners--);

/** A light or a heavy connection, ended at one of four stages. */
function oneWire(index) {
  const stage = index % 4;
  return new Promise((resolve) => {
    const destroy = () => resolve(wire.destroy());
    const listener = {
      onOpen() {
        const command = Buffer.from(commands[(index >> 2) % 2]);
        wire.write(command, 0, command.length);
        if (stage === 1) destroy();
        else wire.write(QUIT, 0, QUIT.length);
      },
      onReplies: () => stage === 2 && destroy(),
      onClose: resolve,
    };
    listeners++;
    registry.register(listener);
    const wire = engine.open({ address: '127.0.0.1', port }, listener);
    if (stage === 0) destroy();
  });
}

const WORK = {
  async connections() {
    for (let batch = 0; batch < 25; batch++) {
      await Promise.all(Array.from({ length: 16 }, (_, index) => oneWire(index)));
      if (batch % 5 === 0) global.gc();
    }
    // A listener that is never collected has a reference from the addon still on it.
    for (let tries = 0; tries === 0 || (listeners > 0 && tries < 100); tries++) {
      global.gc();
      await sleep(20);
    }
  },
  /** Never asks for a collection: memory has to level off by itself. */
  async messages(client) {
    const queue = client.queue(randomUUID());
    const message = Buffer.alloc(1_000_000, 'message');
    let peak = 0;
    for (let count = 0; count < 150; count++) {
      const [got] = await Promise.all([queue.get(), queue.put(message)]);
      assert(got.equals(message));
      peak = Math.max(peak, process.memoryUsage.rss());
    }
    return peak;
  },
};

void (async () => {
  const client = await connect(url, options);
  const rounds = [];
  while (rounds.length < 8) {
    const rss = (await WORK[work](client)) ?? process.memoryUsage.rss();
    rounds.push({ megabytes: rss / 1e6, descriptors: readdirSync('/dev/fd').length, listeners });
  }
  await client.close();
  console.log(JSON.stringify(rounds));
})();
