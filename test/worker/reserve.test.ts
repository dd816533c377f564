import { PermanentError } from 'hiqueue';
import { describe, expect, test } from 'vitest';
import { startProxy } from '../support/proxy';
import { open, until, useRedis } from '../support/redis';
import { EMPTY, keysOf, numbered, record, sleep, textQueue, untilBlocked } from './setting';

const redis = useRedis();
const NOW = { timeout: 0 };

describe('a delivery', () => {
  test('stays in Redis until it is acknowledged, and then leaves nothing', async () => {
    const { queue, name } = await textQueue(redis.url);
    await redis.call('LPUSH', name, 'from redis-cli');
    const delivery = await queue.reserve();
    expect(delivery).toMatchObject({ value: 'from redis-cli', attempt: 1 });
    expect(await queue.counts()).toEqual({ ...EMPTY, active: 1 });
    expect(await delivery.ack()).toBe(true);
    expect(await keysOf(redis, name)).toEqual([]);
  });

  test('is settled only once', async () => {
    const { queue } = await textQueue(redis.url);
    await queue.put('a');
    const delivery = await queue.reserve();
    const results = [delivery.ack(), delivery.release(), delivery.fail(), delivery.ack()];
    expect(await Promise.all(results)).toEqual([true, false, false, false]);
    expect(await queue.counts()).toEqual(EMPTY);
  });

  test.each([{}, { push: 'right' }, { order: 'lifo' }] as const)(
    'goes back to the front in order, at no cost, with %o',
    async (options) => {
      const { client, name } = await textQueue(redis.url);
      const queue = client.queue(name, { codec: 'text', ...options });
      await queue.putMany(numbered(1500));
      const order = await queue.peekMany(1500);
      const held = [...(await queue.reserveMany(700)), ...(await queue.reserveMany(700))];
      expect(held.map(({ value }) => value)).toEqual(order.slice(0, 1400));
      await Promise.all(held.toReversed().map((delivery) => delivery.release()));
      expect(await queue.peekMany(1500)).toEqual(order);
      expect(await queue.reserve()).toMatchObject({ value: order[0], attempt: 1 });
    },
  );

  test('that fails comes back with its attempt counted, which a release keeps', async () => {
    const { queue } = await textQueue(redis.url);
    const terms = { attempts: 2, backoff: 600 };
    await queue.put('a');
    await (await queue.reserve(terms)).fail(new Error('first'));
    expect(await queue.counts()).toEqual({ ...EMPTY, delayed: 1 });
    await (await queue.reserve(terms)).release();
    const second = await queue.reserve(terms);
    expect(second.attempt).toBe(2);
    await second.fail(new Error('second'));
    expect(await queue.dead.list()).toMatchObject([{ error: 'second', attempts: 2 }]);
  });

  test('can be settled out of order, with any bytes', async () => {
    const { client, name } = await textQueue(redis.url);
    const queue = client.queue(name);
    const every = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
    const values = [every, Buffer.alloc(0), Buffer.from('1:2:3:4'), Buffer.alloc(2e6, every)];
    await queue.putMany([...values, 'acknowledged']);
    const held = await Promise.all(numbered(5).map(() => queue.reserve({ backoff: 0 })));
    await held.pop()!.ack();
    await Promise.all(held.map((delivery) => delivery.fail()));
    for (const value of values) {
      const again = await queue.reserve();
      expect([again.attempt, again.value.equals(value)]).toEqual([2, true]);
      await again.fail(new PermanentError('é:1:'));
    }
    const dead = await queue.dead.list();
    expect(dead.map(({ bytes }, i) => bytes.equals(values[i]))).toEqual(values.map(() => true));
    expect(dead[0].error).toBe('é:1:');
  });
});

describe('reserve', () => {
  test('takes no more than was asked for, and serves calls in order', async () => {
    const { queue, name } = await textQueue(redis.url);
    const calls = [queue.reserve(), queue.reserve(), queue.reserveMany(2)] as const;
    await untilBlocked(redis);
    await redis.call('LPUSH', name, ...numbered(6));
    expect((await Promise.all(calls)).flat().map(({ value }) => value)).toEqual(numbered(4));
    expect(await queue.counts()).toEqual({ ...EMPTY, waiting: 2, active: 4 });
  });

  test('ends empty-handed on a timeout, and leaves no key', async () => {
    const { queue, name } = await textQueue(redis.url);
    expect(await queue.reserve(NOW)).toBeUndefined();
    expect(await queue.reserveMany(5, NOW)).toEqual([]);
    expect(await queue.reserve({ timeout: 50 })).toBeUndefined();
    expect(await queue.reserveMany(5, { timeout: 50 })).toEqual([]);
    await until(async () => (await keysOf(redis, name)).length === 0);
  });

  test('sees a put made just before it', async () => {
    const { queue } = await textQueue(redis.url);
    void queue.put('a');
    expect(await queue.reserve(NOW)).toMatchObject({ value: 'a' });
  });

  test('that does not wait ends beside one that does', async () => {
    const { queue } = await textQueue(redis.url);
    const waiting = queue.reserve();
    await untilBlocked(redis);
    expect(await queue.reserve(NOW)).toBeUndefined();
    await queue.put('a');
    expect((await waiting).value).toBe('a');
  });

  test('that is aborted swallows no later put', async () => {
    const { queue } = await textQueue(redis.url);
    for (let round = 0; round < 40; round++) {
      const controller = new AbortController();
      const call = queue.reserve({ signal: controller.signal });
      await sleep(round % 5);
      controller.abort(new Error('enough'));
      await expect(call).rejects.toThrow('enough');
      await queue.put(String(round));
      expect(await queue.tryGet()).toBe(String(round));
    }
  });

  test('that times out as messages arrive loses, doubles and charges none', async () => {
    const { queue, name } = await textQueue(redis.url);
    const producer = (await open(redis.url)).queue(name, { codec: 'text' });
    const seen: string[] = [];
    const consuming = (async () => {
      while (seen.length < 200) {
        const delivery = await queue.reserve({ timeout: 1 + (seen.length % 3) });
        if (await delivery?.ack()) seen.push(`${delivery!.value}#${delivery!.attempt}`);
        if (seen.length % 2) await sleep(1);
      }
    })();
    for (const value of numbered(200)) await Promise.all([producer.put(value), sleep(+value % 5)]);
    await consuming;
    expect(seen).toEqual(numbered(200).map((value) => `${value}#1`));
    await until(async () => (await keysOf(redis, name)).length === 0);
  });

  test('keeps what it cannot decode as a dead letter, and goes on', async () => {
    const { client, name } = await textQueue(redis.url);
    const warnings = record(client, 'warning');
    const queue = client.queue(name, { codec: 'json' });
    await redis.call('LPUSH', name, '{oops', '7');
    await (await queue.reserve(NOW))!.ack();
    expect(await queue.dead.list()).toMatchObject([{ bytes: Buffer.from('{oops') }]);
    expect(warnings).toMatchObject([{ code: 'DECODE' }]);
  });

  test('rejects on a key of another type, and works once that is gone', async () => {
    const { queue, name } = await textQueue(redis.url);
    await redis.call('SET', name, 'text');
    await expect(queue.reserve()).rejects.toMatchObject({ code: 'WRONG_TYPE' });
    expect(await keysOf(redis, name)).toEqual([name]);
    await redis.call('DEL', name);
    await queue.put('a');
    expect(await queue.reserve(NOW)).toMatchObject({ value: 'a' });
  });

  test.each([{ lease: 10 }, { attempts: 0 }, { timeout: -1 }, { leese: 1 }, null])(
    'refuses the options %o',
    async (options) => {
      const { queue } = await textQueue(redis.url);
      await expect(queue.reserve(options)).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
      });
    },
  );
});

describe('closing the client', () => {
  test('ends waiting calls, stores acks, and releases the rest', async () => {
    const { client, queue, name } = await textQueue(redis.url);
    await queue.putMany(['a', 'b', 'c']);
    const [a, b] = await queue.reserveMany(3);
    const waiting = queue.reserve().catch((error) => error.code);
    await untilBlocked(redis);
    const acked = a.ack();
    await client.close();
    expect([await waiting, await acked, await b.ack()]).toEqual(['CLOSED', true, false]);
    expect(await redis.call('LRANGE', name, 0, -1)).toEqual(['c', 'b']);
    expect(await keysOf(redis, name)).toEqual([name]);
  });

  test('while it is cut off settles every promise', async () => {
    const proxy = await startProxy(redis.port);
    const { client, queue } = await textQueue(proxy.url, { closeTimeout: 100 });
    await queue.put('a');
    const delivery = await queue.reserve();
    proxy.silence();
    const waiting = queue.reserve().catch((error) => error.code);
    await sleep(20);
    const released = delivery.release().catch((error) => error.code);
    await client.close();
    expect([await waiting, await released]).toEqual(['CLOSED', 'CLOSED']);
  });

  test('while it is cut off stops renewing the lease', async () => {
    const proxy = await startProxy(redis.port);
    const { client, queue, name } = await textQueue(proxy.url, { closeTimeout: 100 });
    await queue.putMany(['a', 'b']);
    const [a] = await queue.reserveMany(2, { lease: 1000 });
    proxy.silence('requests');
    const acked = a.ack().catch((error) => error.code);
    await sleep(20);
    await client.close();
    await proxy.restore();
    expect(await acked).toBe('CLOSED');
    const other = (await open(redis.url)).queue(name, { codec: 'text' });
    expect(await other.reserveMany(2, { lease: 1000, timeout: 10_000 })).toHaveLength(2);
  });
});
