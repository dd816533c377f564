import { mkdtemp, rm, symlink } from 'node:fs/promises';
import { networkInterfaces, tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { type ConnectOptions, connect } from 'hiqueue';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startProxy } from '../support/proxy';
import { open, startRedis, type TestRedis, useRedis } from '../support/redis';
import { textQueue, untilBlocked } from './setting';

const PASSWORD = 'p@ss:w/o?r#d% é+&=';
const ESCAPED = encodeURIComponent(PASSWORD);
const redis = useRedis({ password: PASSWORD });
const host = () => `127.0.0.1:${redis.port}`;

/** Uses both kinds of connection, and gives the server's line about each. */
async function reach(server: TestRedis, url: string, options?: ConnectOptions) {
  const { client, queue, name } = await textQueue(url, options);
  const waiting = queue.get();
  await untilBlocked(server);
  const lines = (await server.call('CLIENT', 'LIST')).match(/.* name=hiqueue .*/g).join('\n');
  await queue.put(name);
  expect(await waiting).toBe(name);
  await client.close();
  return lines;
}

test.each<[string, () => string, ConnectOptions?]>([
  ['db=0', () => `redis://:${ESCAPED}@${host()}`],
  ['db=3', () => `redis://default:${ESCAPED}@${host()}/3`],
  ['db=4', () => `\ufeff REDIS://:${ESCAPED}@LOCALHOST:${redis.port}/4/\r\n`],
  ['db=5', () => `valkey://${host()}?db=5&password=${ESCAPED}`],
  ['db=6', () => `redis://:wrong@${host()}/1`, { password: PASSWORD, database: 6 }],
  ['db=0', host, { password: PASSWORD }],
])('reaches %s with a password of odd characters (%#)', async (database, url, options) => {
  expect(await reach(redis, url(), options)).toContain(` ${database} `);
});

test('logs in as a user, whose password may have a bare @ or :', async () => {
  await redis.call('ACL', 'SETUSER', 'a@b', 'on', '>x@y:z', '+@all', '~*');
  expect(await reach(redis, `redis://a%40b:x@y:z@${host()}`)).toContain('user=a@b');
  const options = { username: 'a@b', password: 'x@y:z' };
  expect(await reach(redis, redis.url, options)).toContain('user=a@b');
});

test('REDIS_URL is the default, and an argument wins over it', async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('REDIS_URL', `redis://:${ESCAPED}@${host()}/7`);
  expect(await reach(redis, undefined as never)).toContain(' db=7 ');
  expect(await reach(redis, `redis://:${ESCAPED}@${host()}/8`)).toContain(' db=8 ');
});

const hasIPv6 = Object.values(networkInterfaces()).some((all) =>
  all?.some(({ address }) => address === '::1'),
);

test.runIf(hasIPv6)('reaches an IPv6 address', async () => {
  const own = await startRedis({ args: ['--bind', '127.0.0.1', '::1'] });
  expect(await reach(own, `redis://[::1]:${own.port}/2`)).toMatch(/ addr=\[::1\].* db=2 /);
});

test('reaches a Unix socket', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'hq '));
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  const path = join(dir, '100%.sock');
  const own = await startRedis({ password: 'pw' });
  await symlink((await own.call('CONFIG', 'GET', 'unixsocket'))[1], path);
  expect(await reach(own, `unix://:pw@${encodeURI(path)}?db=2`)).toMatch(/ flags=bU db=2 /);
  expect(await reach(own, path, { password: 'pw' })).toContain(' flags=bU db=0 ');
  await expect(open(join(dir, 'absent.sock'))).rejects.toMatchObject({
    code: 'UNREACHABLE',
    message: expect.stringContaining('absent.sock'),
  });
});

test.each<[string, RegExp, () => string]>([
  ['AUTH', /password/, () => `redis://${host()}`],
  ['AUTH', /password/, () => `redis://:hunter2@${host()}`],
  ['AUTH', /password/, () => `redis://nobody:hunter2@${host()}`],
  ['AUTH', /password/, () => `redis://hunter2@${host()}`],
  ['INVALID_ARGUMENT', /database/i, () => `redis://:${ESCAPED}@${host()}/99`],
  ['INVALID_ARGUMENT', /database/, () => `redis://:hunter2@${host()}/first`],
  ['INVALID_ARGUMENT', /Percent-encode/, () => `redis://:hunter2#@${host()}`],
  ['INVALID_ARGUMENT', /Percent-encode/, () => `redis://:hunter2/@${host()}`],
  ['INVALID_ARGUMENT', /Percent-encode/, () => `redis://:hunter2%@${host()}`],
  ['INVALID_ARGUMENT', /redis:\/\//, () => `http://:hunter2@${host()}`],
  ['INVALID_ARGUMENT', /port/, () => 'redis://:hunter2@127.0.0.1:99999'],
  ['INVALID_ARGUMENT', /redis:\/\//, () => ''],
])('connect rejects with %s, and shows no password (%#)', async (code, cause, url) => {
  const error = await connect(url()).catch((thrown: unknown) => thrown);
  expect(error).toMatchObject({ code, message: expect.stringMatching(cause) });
  expect(inspect(error, { depth: 9 })).not.toMatch(/hunter2|p@ss|p%40ss/);
});

test('a client or a queue that is logged shows no password', async () => {
  const { client, queue } = await textQueue(redis.url, { password: PASSWORD });
  expect(inspect([client, queue], { depth: Infinity })).not.toContain('p@ss');
});

test('an absent server is UNREACHABLE, with its address', async () => {
  const proxy = await startProxy(redis.port);
  proxy.close();
  await expect(open(proxy.url)).rejects.toMatchObject({
    code: 'UNREACHABLE',
    message: expect.stringMatching(new RegExp(`127.0.0.1:${proxy.port}.*refused`, 'i')),
  });
});
