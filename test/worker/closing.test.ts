import { expect, test } from 'vitest';
import { startProxy } from '../support/proxy';
import { open, until, useRedis } from '../support/redis';
import {
  BEYOND_LEASE,
  collect,
  EMPTY,
  keysOf,
  latch,
  LEASE,
  numbered,
  record,
  sleep,
  startProgram,
  textQueue,
  untilBlocked,
  untilCounts,
} from './setting';

const redis = useRedis();

test('close stops claiming, and renews the lease until the running handler ends', async () => {
  const { queue, name } = await textQueue(redis.url);
  const job = latch();
  await queue.put('long');
  const worker = queue.work(() => job.opened, { lease: LEASE, concurrency: 2 });
  const completed = record(worker, 'completed');
  await untilCounts(queue, { active: 1 });
  const closed = worker.close();
  const { seen } = collect((await open(redis.url)).queue(name));
  await queue.putMany(['a', 'b']);
  await sleep(BEYOND_LEASE);
  job.open();
  await closed;
  expect(completed).toMatchObject([{ value: 'long' }]);
  expect(seen.sort()).toEqual(['a#1', 'b#1']);
  expect(await queue.counts()).toEqual(EMPTY);
});

test('at its deadline, close aborts handlers and returns their messages at no cost', async () => {
  const { queue, name } = await textQueue(redis.url);
  await queue.putMany(numbered(6));
  const signals: AbortSignal[] = [];
  const worker = queue.work(
    (_, { signal }) => (signals.push(signal), sleep(60_000, 0, { signal })),
    {
      concurrency: 3,
      attempts: 1,
    },
  );
  const trouble = [record(worker, 'failed'), record(worker, 'error')];
  await until(() => signals.length === 3);
  await worker.close({ timeout: 30 });
  expect(signals.map(({ reason }) => reason.code)).toEqual(['CLOSED', 'CLOSED', 'CLOSED']);
  expect(trouble.flat()).toEqual([]);
  expect(await keysOf(redis, name)).toEqual([name]);
  expect(await queue.peekMany(9)).toEqual(numbered(6));
});

test('a second close with a timeout hurries the first', async () => {
  const { queue } = await textQueue(redis.url);
  const { opened } = latch();
  await queue.put('a');
  const worker = queue.work(() => opened);
  await untilCounts(queue, { active: 1 });
  await Promise.all([worker.close({ timeout: Infinity }), worker.close({ timeout: 0 })]);
  expect(await queue.counts()).toEqual({ ...EMPTY, waiting: 1 });
});

test('workers closed in mid-flow lose, double and reorder nothing', async () => {
  const { queue, name } = await textQueue(redis.url);
  await queue.putMany(numbered(20_000));
  const all: string[][] = [];
  for (let round = 0; (await queue.size()) > 0; round++) {
    const { seen, worker } = collect(queue, { concurrency: 1 + (round % 3) * 20 });
    if (round > 0) await sleep(round % 16);
    await worker.close();
    expect((await keysOf(redis, name)).filter((key) => key !== name)).toEqual([]);
    all.push(seen);
  }
  expect(all.flat().join()).toBe(`${numbered(20_000).join('#1,')}#1`);
});

test('an idle worker that is closed as a message comes leaves it in the list', async () => {
  const { queue, name } = await textQueue(redis.url);
  const producer = (await open(redis.url)).queue(name);
  for (let round = 0; round < 30; round++) {
    const { seen, worker } = collect(queue);
    await sleep(round % 10);
    await Promise.all([producer.put('a'), worker.close()]);
    expect(seen.length + (await queue.clear())).toBe(1);
    expect(await keysOf(redis, name)).toEqual([]);
  }
});

test('closing the client waits for handlers, which can still use it', async () => {
  const { client, queue, name } = await textQueue(redis.url);
  const job = latch();
  await queue.put('a');
  queue.work(() => job.opened.then(() => queue.put('follow-up')));
  await untilCounts(queue, { active: 1 });
  const closed = client.close();
  expect(() => queue.work(() => {})).toThrow(/closed/);
  await expect(client.topic(name).subscribe()).rejects.toMatchObject({ code: 'CLOSED' });
  job.open();
  await closed;
  expect(await redis.call('LRANGE', name, 0, -1)).toEqual(['follow-up']);
});

test.each(['connected', 'silent', 'refused'])(
  'a process exits unaided after a close while %s',
  async (state) => {
    const proxy = await startProxy(redis.port);
    const { queue, name } = await textQueue(redis.url);
    await queue.put('a');
    const program = startProgram(
      proxy.url,
      name,
      `const worker = queue.work((value) => (say(value), forever), { concurrency: 2, lease: 250 });
       process.once('SIGTERM', async () => {
         await worker.close({ timeout: 10 });
         await client.close();
         say('closed');
       });`,
      { options: { closeTimeout: 300 } },
    );
    await program.hasSaid('a');
    await untilBlocked(redis);
    if (state === 'silent') proxy.silence();
    if (state === 'refused') proxy.close();
    await sleep(300);
    process.kill(program.pid!, 'SIGTERM');
    expect([await program.exited, program.said]).toEqual([0, ['a', 'closed']]);
  },
);
