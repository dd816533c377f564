import { describe, expect, test } from 'vitest';
import { uniqueName, until, useRedis } from '../support/redis';
import { numbered, runProgram, textQueue, untilBlocked } from './setting';

const redis = useRedis();
const closed = { status: 'rejected', reason: { code: 'CLOSED' } };

test('close ends waiting gets, and leaves no connection or key', async () => {
  const { client, queue, name } = await textQueue(redis.url, { name: 'closing' });
  const gets = Promise.allSettled([queue.get(), queue.getMany(2), client.getFirst([queue])]);
  await untilBlocked(redis, 2);
  await Promise.all([client.close(), client.close()]);
  expect(await gets).toMatchObject([closed, closed, closed]);
  await until(async () => !(await redis.call('CLIENT', 'LIST')).includes('name=closing'));
  expect(await redis.call('KEYS', `*${name}*`)).toEqual([]);
});

test('close lets the calls made before it finish', async () => {
  const { client, queue, name } = await textQueue(redis.url);
  const calls = [...numbered(300).map((each) => queue.put(each)), queue.tryGet(), queue.size()];
  await client.close();
  expect((await Promise.all(calls)).slice(-3)).toEqual([300, '0', 299]);
  expect(await redis.call('LLEN', name)).toBe(299);
});

test('close returns what it had popped for a get, in order', async () => {
  const { client, queue, name } = await textQueue(redis.url);
  await queue.putMany([...'abcd']);
  const gets = Promise.allSettled([queue.get(), queue.getMany(2)]);
  await client.close();
  expect(await gets).toMatchObject([closed, closed]);
  expect(await redis.call('LRANGE', name, 0, -1)).toEqual([...'dcba']);
});

test('every call after close is CLOSED', async () => {
  const { client, queue } = await textQueue(redis.url);
  void client.close();
  const results = await Promise.allSettled([
    ...[queue.put('a'), queue.putMany(['a']), queue.get(), queue.tryGet(), queue.getMany(2)],
    ...[queue.size(), queue.isEmpty(), queue.peek(), queue.clear(), client.getFirst([queue])],
  ]);
  expect(results).toMatchObject(Array(10).fill(closed));
});

test('a codec that closes the client and then throws leaves its message queued', async () => {
  const { client, queue } = await textQueue(redis.url);
  const decode = () => {
    void client.close();
    throw new Error('bad');
  };
  const got = client.queue(queue.name, { codec: { encode: String, decode } }).get();
  const outcome = expect(got).rejects.toMatchObject(closed.reason);
  await untilBlocked(redis);
  await redis.call('LPUSH', queue.name, 'a');
  await outcome;
  await client.close();
  expect(await redis.call('LRANGE', queue.name, 0, -1)).toEqual(['a']);
});

test('await using closes the client', async () => {
  const { client, queue } = await textQueue(redis.url);
  {
    await using scoped = client;
    void scoped.queue(queue.name).put('a');
  }
  await expect(queue.size()).rejects.toMatchObject({ code: 'CLOSED' });
  expect(await redis.call('LLEN', queue.name)).toBe(1);
});

test.each([0, 1, 200])('a process exits unaided on a close %i ms into its gets', async (pause) => {
  const lingered = await runProgram(
    redis.url,
    `const [one, two] = [client.queue('one'), client.queue('two', { push: 'right' })];
    const options = { timeout: 600_000, signal: new AbortController().signal };
    const gets = Promise.allSettled([one.get(options), client.getFirst([one, two], options)]);
    if (${pause}) await sleep(${pause});
    const start = performance.now();
    await client.close();
    await gets;
    process.on('exit', () => print(performance.now() - start));`,
  );
  expect(lingered).toBeLessThan(3000);
});

describe('garbage collection', () => {
  const COLLECT = 'for (let i = 0; i < 3; i++) { await sleep(i && 30); gc(); }';

  test('spares pending calls whose queues nobody holds, and close finds them', async () => {
    const name = uniqueName();
    const outcomes = await runProgram(
      redis.url,
      `const queue = (suffix) => client.queue('${name}' + suffix, { codec: 'text' });
      const outcomes = {};
      const note = (key, call) =>
        void call.then((got) => got.value ?? got, (error) => error.code)
          .then((outcome) => (outcomes[key] = outcome));
      note('get', queue('a').get());
      note('first', client.getFirst([queue('b'), queue('c')]));
      note('unserved get', queue('d').get());
      note('unserved first', client.getFirst([queue('e'), queue('f')]));
      gc();
      ${COLLECT}
      note('second get', queue('a').get());
      await Promise.all([queue('a').putMany(['1', '2']), queue('c').put('3')]);
      while (Object.keys(outcomes).length < 3) await sleep(5);
      ${COLLECT}
      await client.close();
      print(outcomes);`,
    );
    expect(outcomes).toEqual({
      get: '1',
      'second get': '2',
      first: '3',
      'unserved get': 'CLOSED',
      'unserved first': 'CLOSED',
    });
  });

  test('frees the queues of a program that makes up a name for each request', async () => {
    const bytesEach = await runProgram(
      redis.url,
      `let serial = 0;
      async function request() {
        const queue = client.queue('reply' + serial++);
        await Promise.all([queue.put('a'), queue.put('b'), queue.get({ timeout: 60_000 })]);
        await client.getFirst([queue]);
      }
      async function heapAfter(rounds) {
        while (rounds--) await Promise.all(Array.from({ length: 500 }, request));
        ${COLLECT}
        return process.memoryUsage().heapUsed;
      }
      const before = await heapAfter(10);
      print(((await heapAfter(20)) - before) / 10_000);
      await client.close();`,
    );
    expect(bytesEach).toBeLessThan(100);
  });
});
