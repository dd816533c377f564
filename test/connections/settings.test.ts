/** URLs, options and credentials. */
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { startCluster } from '../support/cluster';
import { open, startRedis, until, useRedis } from '../support/redis';
import { failure, openProxied, openQueue, runScript } from './observe';

const PASSWORD = 'hunter2/?#%@: é';
const escaped = encodeURIComponent(PASSWORD);
const redis = useRedis({ password: PASSWORD });

/** All that a logger could print of `value`, with buffers as text. */
function everything(value: unknown) {
  const options = { depth: Infinity, showHidden: true, maxStringLength: null };
  const seen = new Set();
  const buffers = (item): string => {
    if (Buffer.isBuffer(item)) return item.toString('latin1', 0, 50);
    if (typeof item !== 'object' || item === null || seen.has(item)) return '';
    seen.add(item);
    return Object.values(item).map(buffers).join('');
  };
  return (
    inspect(value, options) + inspect(value, { ...options, customInspect: false }) + buffers(value)
  );
}

const showsPassword = (value: unknown) => everything(value).includes('hunter2');

describe('a URL', () => {
  test.each([
    [`redis://:${escaped}@HOST`, 0],
    [`redis://default:${escaped}@HOST/4`, 4],
    [`valkey://:${escaped}@HOST/`, 0],
    [`\uFEFF REDIS://:${escaped}@HOST/2\r\n`, 2],
    [`redis://HOST?db=5&password=${escaped}`, 5],
    [`redis://:${escaped}@LocalHost:PORT`, 0],
  ])('%j is understood', async (form, database) => {
    const url = form.replace('HOST', '127.0.0.1:PORT').replace('PORT', String(redis.port));
    const client = await open(url);
    expect(String(await client.command(['CLIENT', 'INFO']))).toContain(` db=${database} `);
  });

  test('may be a bare host and port, and options win over it', async () => {
    await open(`127.0.0.1:${redis.port}`, { password: PASSWORD });
    const url = `redis://:wrong@127.0.0.1:${redis.port}/1`;
    const client = await open(url, { password: PASSWORD, database: 2 });
    expect(String(await client.command(['CLIENT', 'INFO']))).toContain(' db=2 ');
  });

  test('may name a Unix socket', async () => {
    const [, path] = await redis.call('CONFIG', 'GET', 'unixsocket');
    expect((await open(path, { password: PASSWORD })).address).toBe(path);
    expect((await open(`unix://${path}?password=${escaped}`)).address).toBe(path);
  });

  test('comes from REDIS_URL by default', async () => {
    const script = runScript(
      `redis://:${escaped}@127.0.0.1:${redis.port}`,
      `process.env.REDIS_URL = url;
       const client = await connect();
       console.log(client.address);
       await client.close();`,
    );
    await script.exitCode;
    expect(script.output).toBe(`127.0.0.1:${redis.port}\n`);
  });

  test.each([
    ['http://:hunter2@HOST', 'must look like'],
    ['redis://:hunter2/x@HOST', 'Percent-encode'],
    ['redis://:hunter2#x@HOST', 'Percent-encode'],
    ['redis://:hunter2?x@HOST', 'Percent-encode'],
    ['redis://:hunter2%@HOST', 'Percent-encode'],
    ['redis://:hunter2@127.0.0.1:99999', 'host or port'],
    ['redis://:hunter2@HOST/one', 'database must be a number'],
    ['redis://HOST?hunter2', 'query takes only'],
    ['redis+sentinel://:hunter2@HOST', 'names its master'],
  ])('%j is refused without being repeated', async (form, words) => {
    const error = await failure(open(form.replace('HOST', `127.0.0.1:${redis.port}`)));
    expect(error.code).toBe('INVALID_ARGUMENT');
    expect(error.message).toContain(words);
    expect(showsPassword(error)).toBe(false);
  });
});

describe('options', () => {
  test.each([
    [{ pasword: 'hunter2' }, 'has no "pasword"'],
    [{ password: ['hunter2'] }, 'password must be a string'],
    [{ sentinel: 'hunter2' }, 'sentinel must be an object'],
    [{ sentinel: { password: 'hunter2' } }, 'needs a URL such as'],
    [{ tls: 'hunter2' }, 'tls must be'],
    [{ tls: { keys: 'hunter2' } }, 'has no "keys"'],
    [{ name: 'two words' }, 'no spaces'],
    [{ replyTimeout: '5' }, 'replyTimeout must be'],
    [{ holdBytes: -1 }, 'holdBytes must be'],
    [{ pool: { maxIdle: 1.5 } }, 'pool.maxIdle must be'],
    [{ durability: { aof: 'yes' } }, 'durability.aof must be'],
    [{ password: PASSWORD, database: 99 }, 'Database 99 is not there'],
  ])('%j are refused', async (options, words) => {
    const error = await failure(open(redis.url, options as never));
    expect(error.code).toBe('INVALID_ARGUMENT');
    expect(error.message).toContain(words);
    expect(showsPassword(error)).toBe(false);
  });
});

describe('a password', () => {
  test('that is wrong, missing or unwanted is an AUTH error that does not show it', async () => {
    const unguarded = await startRedis();
    // Its error reply quotes the command's arguments.
    const renamed = await startRedis({ args: ['--rename-command', 'AUTH', 'LOGIN'] });
    for (const [url, options, words] of [
      [redis.url, { password: 'hunter2' }, 'did not accept'],
      [redis.url, { username: 'nobody', password: PASSWORD }, 'did not accept'],
      [redis.url, {}, 'needs a password'],
      [unguarded.url, { password: 'hunter2' }, 'has no password'],
      [renamed.url, { password: 'hunter2' }, 'did not accept'],
    ] as const) {
      const error = await failure(open(url, options));
      expect(error.code).toBe('AUTH');
      expect(error.message).toContain(words);
      expect(showsPassword(error)).toBe(false);
    }
  });

  test('shows in no client, queue, event or error', async () => {
    const options = { password: PASSWORD, holdTimeout: 50 };
    const { proxy, client, queue, events } = await openProxied(redis, options);
    await queue.get({ timeout: 50 });
    expect(showsPassword([client, queue])).toBe(false);
    proxy.close();
    await until(() => events.down.length);
    const error = await failure(queue.put('a'));
    expect(showsPassword([client, queue, events, error])).toBe(false);
  });

  test('shows in no queue of a Cluster', async () => {
    const cluster = await startCluster({ password: 'hunter2' });
    const { client, queue } = await openQueue(cluster.url, { password: 'hunter2' });
    await queue.get({ timeout: 50 });
    expect(showsPassword([client, queue])).toBe(false);
  });
});
