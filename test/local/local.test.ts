import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { startLocalRedis } from 'hiqueue/local';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../support/redis';

async function start(options?) {
  const redis = await startLocalRedis(options);
  onTestFinished(() => redis.stop());
  return redis;
}

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'hiqueue-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** Starts a server from another process, which the test can then kill. */
async function startInChild(options = {}) {
  const script = `require('hiqueue/local').startLocalRedis(${JSON.stringify(options)})
    .then((redis) => console.log(JSON.stringify(redis)))`;
  const parent = spawn(process.execPath, ['-e', script], {
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void parent.kill('SIGKILL'));
  const [line] = await once(parent.stdout, 'data');
  return { parent, redis: JSON.parse(line) };
}

const socketOf = (redis) => decodeURIComponent(new URL(redis.url).pathname);

function call(redis, ...args) {
  const address = redis.port ? ['-p', String(redis.port)] : ['-s', socketOf(redis)];
  return execFileSync('redis-cli', [...address, ...args], { encoding: 'utf8' }).trim();
}

/** An orphan that has ended stays a zombie until init reaps it. */
function isRunning(pid) {
  const state = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout;
  return /^\s*[^Z\s]/.test(state);
}

test('by default listens only on a socket that other users cannot reach', async () => {
  const redis = await start();
  expect(redis.port).toBeUndefined();
  expect(call(redis, 'CONFIG', 'GET', 'port')).toBe('port\n0');
  expect(statSync(dirname(socketOf(redis))).mode & 0o777).toBe(0o700);
  expect(call(redis, 'INFO', 'server')).toContain(`process_id:${redis.pid}\r`);
});

test('port 0 takes a free port, on loopback alone', async () => {
  const redis = await start({ port: 0 });
  expect(redis.url).toBe(`redis://127.0.0.1:${redis.port}`);
  expect(call(redis, 'CONFIG', 'GET', 'bind')).toBe('bind\n127.0.0.1');
});

test('stop ends the server, removes its temporary folder, and can be repeated', async () => {
  const redis = await start();
  await redis[Symbol.asyncDispose]();
  expect(isRunning(redis.pid)).toBe(false);
  expect(existsSync(redis.dir)).toBe(false);
  await redis.stop();
});

test('passes on arguments and a config file, which may make it a Sentinel', async () => {
  const config = join(folder(), 'redis.conf');
  writeFileSync(config, 'maxclients 77\n');
  const redis = await start({ args: [config, '--hz', '33'] });
  expect(call(redis, 'CONFIG', 'GET', 'maxclients')).toBe('maxclients\n77');
  expect(call(redis, 'CONFIG', 'GET', 'hz')).toBe('hz\n33');
  const sentinel = await start({ port: 0, args: [config, '--sentinel'] });
  expect(call(sentinel, 'ROLE')).toBe('sentinel');
});

describe('when its parent is killed', () => {
  test.each([
    ['alone', (parent) => parent.kill('SIGKILL')],
    ['with its process group', (parent) => process.kill(-parent.pid, 'SIGKILL')],
    ['by Ctrl-C', (parent) => process.kill(-parent.pid, 'SIGINT')],
  ])('%s, nothing is left', async (_, kill) => {
    const { parent, redis } = await startInChild();
    expect(isRunning(redis.pid)).toBe(true);
    kill(parent);
    await until(() => !isRunning(redis.pid) && !existsSync(redis.dir));
  });

  test('a suspended server ends too, and a successor has its data at the same URL', async () => {
    const options = { dir: folder(), appendOnly: true };
    const { parent, redis } = await startInChild(options);
    call(redis, 'LPUSH', 'list', 'kept');
    process.kill(redis.pid, 'SIGSTOP');
    parent.kill('SIGKILL');
    await once(parent, 'exit');
    const successor = await start(options);
    expect(successor.url).toBe(redis.url);
    expect(call(successor, 'RPOP', 'list')).toBe('kept');
    await until(() => !isRunning(redis.pid));
  });
});

describe('a data folder', () => {
  test('is loaded in full before the start resolves, also after a crash', async () => {
    const options = { dir: folder(), appendOnly: true, fsync: 'always' };
    const first = await start(options);
    call(first, 'EVAL', "for i = 1, 300 do redis.call('SET', i, string.rep('x', 100)) end", '0');
    process.kill(first.pid, 'SIGKILL');
    await first.exited;
    const slowly = ['--key-load-delay', '1000', '--loading-process-events-interval-bytes', '1024'];
    expect(call(await start({ ...options, args: slowly }), 'DBSIZE')).toBe('300');
  });

  test('serves one server at a time', async () => {
    const dir = folder();
    const results = await Promise.allSettled([start({ dir }), start({ dir })]);
    expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    await expect(start({ dir })).rejects.toThrow(`Another local Redis is using ${dir}`);
  });

  test.each([`a "b' $(c) #?%é`, 'long'.repeat(40)])('may be named %s', async (name) => {
    const dir = join(folder(), name);
    const redis = await start({ dir });
    expect(call(redis, 'SAVE')).toBe('OK');
    await expect(start({ dir })).rejects.toThrow('Another local Redis');
    await redis.stop();
    expect(statSync(join(dir, 'dump.rdb')).mode & 0o077).toBe(0);
  });
});

describe('finding a server', () => {
  function pathWith(programs) {
    const bin = join(folder(), 'bin');
    mkdirSync(bin);
    for (const [name, target] of Object.entries(programs)) {
      const found = execFileSync('sh', ['-c', `command -v ${target}`], { encoding: 'utf8' });
      symlinkSync(found.trim(), join(bin, name));
    }
    vi.stubEnv('PATH', bin);
    onTestFinished(() => void vi.unstubAllEnvs());
  }

  test('takes valkey-server where there is no redis-server', async () => {
    pathWith({ 'valkey-server': 'redis-server', 'redis-cli': 'redis-cli', sleep: 'sleep' });
    expect(call(await start(), 'PING')).toBe('PONG');
  });

  test('says how to install one where there is neither', async () => {
    pathWith({});
    await expect(start()).rejects.toThrow(/Neither redis-server nor valkey-server.*install redis/);
  });
});

test("a failed start gives the server's own reason", async () => {
  await expect(start({ args: ['--no-such-setting', '1'] })).rejects.toThrow('no-such-setting');
  const { port } = await start({ port: 0 });
  await expect(start({ port })).rejects.toThrow(/in use/);
});

test.each([
  { port: -1 },
  { port: '6379' },
  { dir: '' },
  { fsync: 'never' },
  { args: '--hz 1' },
  { appendOnly: 'no' },
])('refuses %j', async (options) => {
  await expect(start(options)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringContaining(Object.keys(options)[0]),
  });
});
