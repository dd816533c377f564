import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startProxy } from '../support/proxy';
import { open, sparePort, until } from '../support/redis';
import { startSentinel } from '../support/sentinel';
import {
  clientsNamed,
  failure,
  numbers,
  openQueue,
  outcome,
  stored,
  untilBlocked,
} from './observe';

/** No failover but those that a test orders. */
const CALM = { downAfter: 60_000 };

test('the Sentinels and the master each get their own credentials', async () => {
  const { url } = await startSentinel({ ...CALM, password: 'data', sentinelPassword: 'watch' });
  const right = { password: 'data', sentinel: { password: 'watch' } };
  const { client, queue } = await openQueue(`${url}/2`, right);
  expect(client.topology).toBe('sentinel');
  expect(await queue.put('a')).toBe(1);
  expect(String(await client.command(['CLIENT', 'INFO']))).toContain(' db=2 ');

  expect((await failure(open(url, { ...right, password: 'watch' }))).code).toBe('AUTH');
  const error = await failure(open(url, { password: 'data' }));
  expect(error.code).toBe('AUTH');
  expect(error.message).toContain('sentinel option');
});

test('mistakes in the URL are named', async () => {
  const { url, sentinels, servers } = await startSentinel(CALM);
  for (const [wrong, words] of [
    [url.replace('main', 'other'), 'knows no master named "other"'],
    [sentinels[0].url, 'This is a Sentinel'],
    [`redis+sentinel://127.0.0.1:${servers[0].port}/main`, 'is not a Sentinel'],
  ]) {
    expect((await failure(open(wrong))).message).toContain(words);
  }
});

test('Sentinels that are dead or silent are passed over', async () => {
  const { url, sentinels } = await startSentinel(CALM);
  const silent = await startProxy(sentinels[0].port);
  silent.silence();
  const hosts = `//127.0.0.1:${await sparePort()},127.0.0.1:${silent.port},`;
  const { queue } = await openQueue(url.replace('//', hosts), { connectTimeout: 1000 });
  expect(await queue.put('a')).toBe(1);
});

test('a waiting get and held puts follow a master that is killed', async () => {
  const sentinel = await startSentinel();
  const old = await sentinel.master();
  const { client, queue, name, events } = await openQueue(sentinel.url);
  const waiting = client.queue('other', { codec: 'text' }).get();
  await untilBlocked(old);
  await old.kill();
  await until(() => events.down.length);
  await Promise.all(numbers(50).map((value) => queue.putMany([value])));
  const next = await sentinel.replaced(old);
  expect(await stored(next, name)).toEqual(numbers(50));
  expect(client.address).toBe(`127.0.0.1:${next.port}`);
  await next.call('LPUSH', 'other', 'a');
  expect(await waiting).toBe('a');
});

test('a frozen master is left when Sentinel says so, long before any timeout', async () => {
  const sentinel = await startSentinel();
  const old = await sentinel.master();
  const { client, queue, name, events } = await openQueue(sentinel.url, { replyTimeout: 600_000 });
  const waiting = client.queue('other', { codec: 'text' }).get();
  await untilBlocked(old);
  old.freeze();
  expect(await outcome(queue.put('unknown'))).toBe('OUTCOME_UNKNOWN');
  await queue.put('a');
  const next = await sentinel.replaced(old);
  expect(await stored(next, name)).toEqual(['a']);
  await next.call('LPUSH', 'other', 'b');
  expect(await waiting).toBe('b');
  expect(events.down).toMatchObject([{ address: `127.0.0.1:${old.port}`, waiting: 1 }]);
});

test('a switch is followed while a connection to the frozen master is being made', async () => {
  const sentinel = await startSentinel();
  const old = await sentinel.master();
  const options = { replyTimeout: 600_000, connectTimeout: 600_000, name: 'late' };
  const { queue, name, events } = await openQueue(sentinel.url, options);
  const [line] = await clientsNamed(old, 'late');
  // The master freezes before the client has seen its connection close.
  execFileSync('redis-cli', ['-p', `${old.port}`, 'CLIENT', 'KILL', /addr=(\S+)/.exec(line)![1]]);
  old.freeze();
  await until(() => events.down.length);
  const put = queue.put('a');
  const next = await sentinel.replaced(old);
  await until(async () => (await sentinel.sentinels[0].call('INFO')).includes(`:${next.port},`));
  await sleep(100);
  // It wakes believing that it is the master, and answers the handshake as one.
  old.thaw();
  await put;
  expect(await stored(next, name)).toEqual(['a']);
});

test('an ordered failover is followed, though the old master still takes writes', async () => {
  const sentinel = await startSentinel({ ...CALM, sentinels: 3 });
  const { client, queue, name } = await openQueue(sentinel.url);
  await queue.put('before');
  await sentinel.synced();
  const next = await sentinel.failover();
  await until(() => client.address === `127.0.0.1:${next.port}`);
  await queue.put('after');
  expect(await stored(next, name)).toEqual(['before', 'after']);
});

test('a Sentinel that the URL does not name is used once the named one is gone', async () => {
  const sentinel = await startSentinel({ ...CALM, sentinels: 2 });
  const [named] = sentinel.sentinels;
  const { client } = await openQueue(`redis+sentinel://127.0.0.1:${named.port}/main`);
  await named.kill();
  const next = await sentinel.failover();
  await until(() => client.address === `127.0.0.1:${next.port}`);
  expect(await client.queue('q').put('a')).toBe(1);
});

test('gets can block while every Sentinel is away', async () => {
  const sentinel = await startSentinel(CALM);
  const master = await sentinel.master();
  const { queue } = await openQueue(sentinel.url);
  await sentinel.sentinels[0].kill();
  const waiting = queue.get();
  await untilBlocked(master);
  await queue.put('a');
  expect(await waiting).toBe('a');
});

test('the client resumes after every node has been away', async () => {
  const sentinel = await startSentinel(CALM);
  const { queue, events } = await openQueue(sentinel.url);
  const waiting = queue.get();
  await untilBlocked(await sentinel.master());
  const all = [...sentinel.servers, ...sentinel.sentinels];
  await Promise.all(all.map((node) => node.kill()));
  await until(() => events.down.length);
  const put = queue.put('a');
  await sleep(500);
  for (const node of all) await node.start();
  await put;
  expect(await waiting).toBe('a');
});
