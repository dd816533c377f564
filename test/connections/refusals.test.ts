/** Error replies that waiting or reconnecting cures. Those of a Cluster are in cluster.test.ts. */
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { REPLICATION, startRedis, until, type TestRedis } from '../support/redis';
import {
  failure,
  numbers,
  openProxied,
  openQueue,
  outcome,
  stat,
  stored,
  untilBlocked,
} from './observe';

const SLOW_LOADING = [
  ...['--enable-debug-command', 'local', '--key-load-delay', '300'],
  ...['--loading-process-events-interval-bytes', '1024'],
];

/** One command for each put, so that a refusal meets a whole pipeline. */
function putEach(queue, count = 50) {
  return Promise.all(numbers(count).map((value) => queue.putMany([value])));
}

const untilRefused = (redis: TestRedis, word: string) =>
  until(() => stat(redis, `errorstat_${word}`));

test('LOADING on an open connection is waited out', async () => {
  const redis = await startRedis({ args: SLOW_LOADING });
  const { queue, name, events } = await openQueue(redis.url);
  await redis.call('DEBUG', 'POPULATE', 2000);
  const reloaded = redis.call('DEBUG', 'RELOAD');
  await until(() => stat(redis, 'loading'));
  await putEach(queue);
  await reloaded;
  expect(await stat(redis, 'errorstat_LOADING')).toBeGreaterThan(0);
  expect(await stored(redis, name)).toEqual(numbers(50));
  expect(events.down).toEqual([]);
});

test('a server that loads its data after a restart is used once it is ready', async () => {
  const redis = await startRedis({ args: SLOW_LOADING });
  const { queue, name, events } = await openQueue(redis.url);
  await redis.call('DEBUG', 'POPULATE', 2000);
  await redis.call('SAVE');
  await redis.kill();
  await until(() => events.down.length);
  await Promise.all([putEach(queue), redis.start()]);
  expect(await stat(redis, 'errorstat_LOADING')).toBeGreaterThan(0);
  expect(await stored(redis, name)).toEqual(numbers(50));
});

test('BUSY is waited out', async () => {
  const redis = await startRedis({ args: ['--lua-time-limit', '10'] });
  const { queue, name } = await openQueue(redis.url);
  const script = redis.call('EVAL', 'while true do end', 0).catch(() => {});
  await until(() => redis.call('PING').then(() => false, Boolean));
  const puts = putEach(queue);
  await sleep(100);
  await redis.call('SCRIPT', 'KILL');
  await Promise.all([script, puts]);
  expect(await stored(redis, name)).toEqual(numbers(50));
});

test('NOREPLICAS is waited out, and named if it lasts', async () => {
  const redis = await startRedis({ args: ['--min-replicas-to-write', '1'] });
  const hasty = await openQueue(redis.url, { holdTimeout: 100 });
  const error = await failure(hasty.queue.put('a'));
  expect(error.code).toBe('NOT_SENT');
  expect(error.message).toContain('NOREPLICAS');

  const { queue, name } = await openQueue(redis.url);
  const puts = putEach(queue);
  const size = queue.size();
  await sleep(100);
  await redis.call('CONFIG', 'SET', 'min-replicas-to-write', 0);
  await puts;
  expect(await size).toBe(50);
  expect(await stored(redis, name)).toEqual(numbers(50));
});

test('READONLY and UNBLOCKED lead to the new master behind the same address', async () => {
  const [old, next] = await Promise.all([startRedis(), startRedis({ args: REPLICATION })]);
  const { proxy, client, queue, name } = await openProxied(old);
  const other = client.queue('other', { codec: 'text' });
  const waiting = other.get();
  await untilBlocked(old);
  await old.call('REPLICAOF', '127.0.0.1', next.port);
  const puts = putEach(queue);
  await sleep(100);
  proxy.switchTo(next.port);
  await puts;
  expect(await stored(next, name)).toEqual(numbers(50));
  await next.call('LPUSH', 'other', 'a');
  expect(await waiting).toBe('a');
});

test('a master that has become a replica is reported as down, not dialled in a loop', async () => {
  const [old, next] = await Promise.all([startRedis(), startRedis()]);
  const { proxy, client, events } = await openProxied(old);
  await old.call('REPLICAOF', '127.0.0.1', next.port);
  const puts = [];
  for (const name of numbers(100)) {
    puts.push(outcome(client.queue(name).put('a')));
    await nextTurn();
  }
  await untilRefused(old, 'READONLY');
  await sleep(500);
  expect(events.down[0].error.message).toContain('is a replica');
  expect(proxy.accepted).toBeLessThan(12);
  await old.call('REPLICAOF', 'NO', 'ONE');
  expect(await Promise.all(puts)).toEqual(Array(100).fill(1));
});

test('NOSCRIPT costs a worker no message, and no change of order', async () => {
  const redis = await startRedis();
  const { client, queue } = await openQueue(redis.url);
  const handled: string[] = [];
  queue.work(async (value) => {
    if (handled.push(value) % 10 === 0) await client.command(['SCRIPT', 'FLUSH']);
  });
  await putEach(queue, 200);
  await until(async () => handled.length >= 200 && (await queue.counts()).active === 0);
  expect(handled).toEqual(numbers(200));
  expect(await stat(redis, 'errorstat_NOSCRIPT')).toBeGreaterThan(0);
});
