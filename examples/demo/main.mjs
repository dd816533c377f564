// Moves a million messages through a private Redis, then times single calls. Run it with `npm start`.
import { availableParallelism } from 'node:os';
import { createHistogram } from 'node:perf_hooks';
import { connect } from 'hiqueue';
import { startLocalRedis } from 'hiqueue/local';

const MESSAGES = 1_000_000;
const MESSAGE_BYTES = 64;
const CALLERS = 1000;
const LONE_CALLS = 10_000;

const format = (number) => Math.round(number).toLocaleString('en-US');

function showProgress(label, fraction) {
  if (!process.stdout.isTTY) return void process.stdout.write(fraction === 0 ? `  ${label} ` : '.');
  const bar = '█'.repeat(fraction * 20).padEnd(20, '░');
  process.stdout.write(`\r  ${label} ${bar}`);
}

/** Has CALLERS loops share the work, each awaiting one call per message, and prints the rate. */
async function measureRate(label, call, check = () => {}) {
  let started = 0;
  let finished = 0;
  const caller = async () => {
    while (started < MESSAGES) {
      const index = started++;
      check(await call(index), index);
      if (++finished % (MESSAGES / 20) === 0) showProgress(label, finished / MESSAGES);
    }
  };
  showProgress(label, 0);
  const start = performance.now();
  await Promise.all(Array.from({ length: CALLERS }, caller));
  console.log(` ${format((MESSAGES * 1000) / (performance.now() - start))} messages/s`);
}

async function measureLatency(label, call) {
  const nanoseconds = createHistogram();
  nanoseconds.recordDelta();
  for (let count = 0; count < LONE_CALLS; count++) {
    await call();
    nanoseconds.recordDelta();
  }
  const [p50, p99] = [50, 99].map((rank) => format(nanoseconds.percentile(rank) / 1000));
  console.log(`  ${label} p50 ${p50} µs, p99 ${p99} µs`);
}

const redis = await startLocalRedis();
try {
  const client = await connect(redis.url);
  const queue = client.queue('demo');
  const why = client.fallbackReason ? ` (${client.fallbackReason})` : '';
  console.log(`Engine: ${client.engine}${why}`);
  console.log(`Server: a private Redis on a Unix socket, sharing ${availableParallelism()} cores`);

  // put copies its argument, so one buffer serves every message.
  const message = Buffer.alloc(MESSAGE_BYTES);
  console.log(
    `\n${format(MESSAGES)} messages of ${MESSAGE_BYTES} bytes, ${format(CALLERS)} callers`,
  );
  await measureRate('put', (index) => {
    message.writeUInt32LE(index);
    return queue.put(message);
  });
  await measureRate(
    'get',
    () => queue.get(),
    (received, index) => {
      if (received.readUInt32LE() !== index) throw new Error(`Message ${index} is out of order.`);
    },
  );
  console.log(`  All arrived in order; ${await queue.size()} left in the queue.`);

  console.log('\nLatency, one caller');
  await measureLatency('put', () => queue.put(message));
  await measureLatency('get', () => queue.get());
  await client.close();
} finally {
  await redis.stop();
}
