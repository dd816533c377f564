// Endless light and heavy traffic, which checks what it gets and says when it is under way.
const assert = require('node:assert');
const { randomUUID } = require('node:crypto');
const { connect } = require('hiqueue');

module.exports = async function traffic(url, options, onRound) {
  const client = await connect(url, options);
  void client.queue(randomUUID()).get();
  const idle = new Set([16, 20_000, 1_000_000, 'wide']);
  for (const kind of idle) {
    const queue = client.queue(randomUUID());
    // A wide reply has more entries than fit in the addon's reused tape.
    const wide = ['EVAL', 'local t = {} for i = 1, 20000 do t[i] = i end return t', 0];
    void (async () => {
      for (let round = 0; ; round++) {
        if (kind === 'wide') {
          assert.strictEqual((await client.command(wide)).at(-1), 20_000);
        } else {
          const message = Buffer.alloc(kind, `${round},`);
          const [got] = await Promise.all([queue.get(), queue.put(message)]);
          assert(got.equals(message));
        }
        idle.delete(kind);
        if (idle.size === 0) onRound();
      }
    })();
  }
};
