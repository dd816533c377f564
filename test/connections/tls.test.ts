import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { startCluster } from '../support/cluster';
import { open, startRedis, until } from '../support/redis';
import { startSentinel } from '../support/sentinel';
import { startTlsRedis, useAuthority } from '../support/tls';
import { failure, numbers, openQueue, untilBlocked } from './observe';

const authority = useAuthority();
const stranger = useAuthority();
const { ca } = authority;

test('messages of every size travel over TLS, to gets that wait and gets that do not', async () => {
  const redis = await startTlsRedis(authority);
  const queue = (await open(redis.tlsUrl, { tls: { ca } })).queue('q');
  const values = [0, 1, 1000, 16_384, 70_000, 5e6].map((size) => randomBytes(size));
  values.push(...numbers(2000).map(() => randomBytes(100)));
  const gets = values.map(() => queue.get());
  await untilBlocked(redis);
  await Promise.all(values.map((value) => queue.put(value)));
  const taken = await Promise.all(gets);
  expect(taken.filter((value, i) => !value.equals(values[i]))).toEqual([]);
});

test('a waiting get carries on across a restart', async () => {
  const redis = await startTlsRedis(authority);
  const { queue, events } = await openQueue(redis.tlsUrl, { tls: { ca } });
  const waiting = queue.get();
  await untilBlocked(redis);
  await redis.restart();
  await until(() => events.up.length);
  await queue.put('a');
  expect(await waiting).toBe('a');
});

test('a certificate from an unknown authority is refused', async () => {
  const redis = await startTlsRedis(authority);
  for (const tls of [undefined, { ca: stranger.ca }]) {
    const error = await failure(open(redis.tlsUrl, { tls }));
    expect(error.code).toBe('UNREACHABLE');
    expect(error.message).toMatch(/self-signed|unable to verify/);
  }
});

test('a trusted certificate for another name is refused, before any password is sent', async () => {
  const redis = await startTlsRedis(authority, { names: 'DNS:other.example' });
  for (const host of ['localhost', '127.0.0.1']) {
    const error = await failure(open(`rediss://u:p@${host}:${redis.tlsPort}`, { tls: { ca } }));
    expect(error.message).toMatch(/does not match certificate's altnames/);
  }
  expect(await redis.call('INFO', 'commandstats')).not.toContain('cmdstat_auth');
  const client = await open(redis.tlsUrl, { tls: { ca, servername: 'other.example' } });
  expect(await client.command(['PING'])).toBe('PONG');
});

test('a certificate for an address does not serve for a name that leads there', async () => {
  const redis = await startTlsRedis(authority, { names: 'IP:127.0.0.1' });
  await open(`rediss://127.0.0.1:${redis.tlsPort}`, { tls: { ca } });
  expect((await failure(open(redis.tlsUrl, { tls: { ca } }))).message).toMatch(/does not match/);
});

test('a client certificate is shown to a server that wants one', async () => {
  const redis = await startTlsRedis(authority, { mutual: true });
  const { cert, key } = authority.issue();
  const { queue } = await openQueue(redis.tlsUrl, { tls: { ca, cert, key } });
  expect(await queue.put('a')).toBe(1);

  const foreign = stranger.issue();
  for (const tls of [{ ca }, { ca, cert: foreign.cert, key: foreign.key }]) {
    expect((await failure(open(redis.tlsUrl, { tls }))).code).toBe('UNREACHABLE');
  }
});

test("a key that is not the certificate's is an argument error", async () => {
  const redis = await startTlsRedis(authority);
  const error = await failure(
    open(redis.tlsUrl, { tls: { ca, cert: ca, key: stranger.root.key } }),
  );
  expect(error.code).toBe('INVALID_ARGUMENT');
});

test("a file's path in place of its text is explained", async () => {
  const redis = await startTlsRedis(authority);
  const error = await failure(open(redis.tlsUrl, { tls: { ca: authority.root.certFile } }));
  expect(error.code).toBe('INVALID_ARGUMENT');
  expect(error.message).toMatch(/tls.ca .*PEM/);
});

test('the wrong scheme for a port fails with a word about TLS', async () => {
  const [secure, plain] = await Promise.all([startTlsRedis(authority), startRedis()]);
  for (const url of [`redis://127.0.0.1:${secure.tlsPort}`, `rediss://127.0.0.1:${plain.port}`]) {
    expect((await failure(open(url, { connectTimeout: 500 }))).message).toMatch(/TLS/);
  }
});

test('Sentinels and their master are reached over TLS', async () => {
  const sentinel = await startSentinel({ authority });
  const { queue } = await openQueue(sentinel.url, { tls: { ca } });
  expect(await queue.put('a')).toBe(1);
});

test("Cluster nodes are checked against the URL's name, as they announce addresses", async () => {
  const cluster = await startCluster({ authority, names: 'DNS:localhost' });
  const client = await open(cluster.url, { tls: { ca } });
  for (const node of cluster.nodes) {
    expect(await client.queue(await cluster.nameOn(node)).put('a')).toBe(1);
  }
});
