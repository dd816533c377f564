// The time that a lone message takes to reach an idle receiver in another process.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { latency, now } from '../harness/metrics.mjs';

const PAUSE = 1;
const SKIPPED = 10; // sent before the receiver is sure to be waiting
const WARM_UP = 6000; // enough calls for V8 to compile each client's path

/** A pause just long enough for the receiver to be waiting again. */
async function spin() {
  for (const end = now() + 150; now() < end;) await setImmediate();
}

/**
 * `sender(client, key)` returns send(text). `listen(client, key, onMessage)` starts receiving.
 * A message is the time at which it was sent.
 */
export const handoff = ({ sender, listen, ...row }) => ({
  metrics: ['p50', 'p99'],
  longer: 2,
  oneVariant: true,
  ...row,

  async run(client, context) {
    const send = (context.send ??= await sender(client, context.key));
    const count = context.warmup ? WARM_UP : SKIPPED + Math.ceil(context.time / PAUSE);
    await context.remote(0);
    const arrived = context.remote(count);
    for (let sent = 0; sent < count; sent++) {
      await (context.warmup ? spin() : sleep(PAUSE));
      await send(String(now()).padEnd(64));
    }
    return latency((await arrived).slice(SKIPPED));
  },

  async remote(client, context, count) {
    if (!context.state) {
      context.state = { delays: [] };
      await listen(client, context.key, (message) => {
        const { delays, count, done } = context.state;
        if (delays.push(now() - Number(String(message))) === count) done();
      });
    }
    const { state } = context;
    state.count = count;
    if (state.delays.length < count) await new Promise((resolve) => (state.done = resolve));
    const delays = state.delays.splice(0, count);
    if (!delays.every((delay) => delay > 0)) throw new Error('A message changed');
    return delays;
  },
});
