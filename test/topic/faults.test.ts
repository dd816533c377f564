import { describe, expect, test } from 'vitest';
import { startCluster } from '../support/cluster';
import { startProxy } from '../support/proxy';
import { open, startRedis, uniqueName, until, useRedis } from '../support/redis';
import { startSentinel } from '../support/sentinel';
import { startTlsRedis, useAuthority } from '../support/tls';
import { asUser, callsOf, latch, numbered, record, sleep, startProgram } from '../worker/setting';
import { listen } from './setting';

const redis = useRedis();

describe('one resubscription and one gap follow', () => {
  test('a long outage', async () => {
    const server = await startRedis();
    const { name, heard, gaps } = await listen(server.url);
    await server.kill();
    const down = Date.now();
    await sleep(1500);
    await server.start();
    await until(() => gaps.length > 0);
    expect(await server.call('PUBLISH', name, 'after')).toBe(1);
    await until(() => heard.length > 0);
    expect([heard, gaps.length, await callsOf(server, 'subscribe')]).toEqual([['after'], 1, 1]);
    expect([gaps[0].from <= down, gaps[0].to >= down + 1500]).toEqual([true, true]);
  });

  test('a silent link', async () => {
    const proxy = await startProxy(redis.port);
    const { name, heard, gaps } = await listen(proxy.url, { replyTimeout: 1000 });
    await redis.call('CONFIG', 'RESETSTAT');
    proxy.silence();
    const down = Date.now();
    await redis.call('PUBLISH', name, 'missed');
    await proxy.restore();
    await until(() => gaps.length > 0);
    await redis.call('PUBLISH', name, 'after');
    await until(() => heard.length > 0);
    expect([heard, gaps.length, await callsOf(redis, 'subscribe')]).toEqual([['after'], 1, 1]);
    expect(gaps[0].from <= down).toBe(true);
  });
});

describe('while Redis is away', () => {
  test('subscribe waits for it, and unsubscribe does not', async () => {
    const proxy = await startProxy(redis.port);
    const { client, name, subscription, gaps } = await listen(proxy.url);
    proxy.close();
    const coming = client.topic('new').subscribe();
    await subscription.unsubscribe();
    await proxy.restore();
    await coming;
    expect([await redis.call('PUBSUB', 'NUMSUB', name, 'new'), gaps]).toEqual([
      [name, 0, 'new', 1],
      [],
    ]);
  });

  test('subscribe gives up in the end, and so does publish', async () => {
    const proxy = await startProxy(redis.port);
    const client = await open(proxy.url, { connectTimeout: 1000, holdTimeout: 50 });
    const down = record(client, 'down');
    proxy.close();
    await until(() => down.length > 0);
    await expect(client.topic('a').publish('')).rejects.toMatchObject({ code: 'NOT_SENT' });
    await expect(client.topic('a').subscribe()).rejects.toMatchObject({ code: 'NOT_SENT' });
  });

  test('a subscriber stays alive, and exits unaided once it closes', async () => {
    const proxy = await startProxy(redis.port);
    const program = startProgram(
      proxy.url,
      'unused',
      `await client.topic('a').subscribe(() => {});
       say('ready');
       await new Promise((resolve) => client.once('down', resolve));
       await sleep(500, 0, { ref: false });
       const pending = client.topic('b').subscribe().catch((error) => say(error.code));
       await Promise.all([client.close(), pending]);`,
    );
    await program.hasSaid('ready');
    proxy.close();
    expect([await program.exited, program.said]).toEqual([0, ['ready', 'CLOSED']]);
  });
});

test('a publish whose reply is cut off is not sent again', async () => {
  const proxy = await startProxy(redis.port);
  const { name, heard } = await listen(redis.url);
  const topic = (await open(proxy.url)).topic(name);
  void proxy.cutAfter(0, 'replies');
  await expect(topic.publish('a')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await topic.publish('b');
  await until(() => heard.includes('b'));
  expect(heard).toEqual(['a', 'b']);
});

test('a subscription that the ACL takes away reports an error', async () => {
  const url = await asUser(redis, '~*', '&*', '+@all');
  const errors = record((await listen(url)).subscription, 'error');
  await redis.call('ACL', 'SETUSER', new URL(url).username, 'resetchannels');
  await until(() => errors.length > 0);
  expect(errors).toMatchObject([{ code: 'DENIED' }]);
});

describe('a slow handler under a flood', () => {
  test('loses only the oldest, and is told how many', async () => {
    const topic = (await open(redis.url)).topic(uniqueName(), { codec: 'text' });
    const slow = latch();
    const [heard, all]: string[][] = [[], []];
    const handler = (value: string) => (heard.push(value), slow.opened);
    const dropped = record(await topic.subscribe(handler, { maxBacklogBytes: 100_000 }), 'dropped');
    await topic.subscribe((value) => all.push(value));
    await Promise.all(numbered(10_000).map((value) => topic.publish(value)));
    await until(() => all.length === 10_000);
    slow.open();
    await until(() => dropped.reduce((sum, { count }) => sum + count, heard.length) === 10_000);
    expect(heard.length).toBeLessThan(1000);
    expect(heard.slice(1)).toEqual(all.slice(1 - heard.length));
  });

  test.each([
    ['waits', 'forever'],
    ['blocks', 'Date.now() < end && block(50)'],
  ])('that %s keeps memory bounded, and hears of the loss', async (_, work) => {
    const name = uniqueName();
    const program = startProgram(
      redis.url,
      name,
      `const end = Date.now() + 4000;
       const subscription = await client.topic(queue.name).subscribe(() => ${work});
       for (const event of ['gap', 'dropped']) subscription.on(event, () => say('told'));
       const before = process.memoryUsage.rss();
       process.once('SIGCONT', () => say({ growth: process.resourceUsage().maxRSS * 1024 - before }));
       say('ready');`,
    );
    await program.hasSaid('ready');
    const topic = (await open(redis.url)).topic(name);
    const value = Buffer.alloc(100_000);
    for (let i = 0; i < 600; i++) await Promise.all(numbered(10).map(() => topic.publish(value)));
    await program.hasSaid('told');
    program.thaw();
    const { growth } = await until(() => program.said.find((each) => each.growth !== undefined));
    expect(growth).toBeLessThan(300e6);
  });
});

test('on a Cluster, topics work through any node and follow a failover', async () => {
  const cluster = await startCluster({ replicas: true });
  const { name, heard, gaps } = await listen(cluster.nodes[2].url);
  const topic = (await open(cluster.nodes[1].url)).topic(name);
  expect(await topic.publish('ours')).toBe(1);
  await cluster.nodes[2].call('PUBLISH', name, 'theirs');
  await until(() => heard.length === 2);
  await cluster.nodes[0].kill();
  await until(() => gaps.length > 0, 25_000);
  expect(await topic.publish('after')).toBe(1);
  await until(() => heard.length === 3);
  expect(heard).toEqual(['ours', 'theirs', 'after']);
}, 60_000);

test('a subscriber follows a Sentinel failover at once, though the old master lives', async () => {
  const sentinel = await startSentinel();
  const { name, heard, gaps, topic } = await listen(sentinel.url);
  await sentinel.failover();
  await until(() => gaps.length > 0, 4000);
  await (await sentinel.master()).call('PUBLISH', name, 'theirs');
  expect(await topic.publish('ours')).toBe(1);
  await until(() => heard.length === 2);
  expect(gaps).toHaveLength(1);
}, 60_000);

describe('over TLS', () => {
  const authority = useAuthority();

  test('topics work', async () => {
    const server = await startTlsRedis(authority);
    const { topic, heard } = await listen(server.tlsUrl, { tls: { ca: authority.ca } });
    await Promise.all(numbered(1000).map((value) => topic.publish(value)));
    await until(() => heard.length === 1000);
    expect(heard).toEqual(numbered(1000));
  });
});
