import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { version } from 'hiqueue/starling';
import { describe, expect, onTestFinished, test } from 'vitest';
import { open, startRedis, until } from '../support/redis';
import { dial, launch, run, scratchDirectory, serve, set, value } from './support';

const MIB = 2 ** 20;

async function redisPid(url: string) {
  const client = await open(url);
  const info = String(await client.command(['INFO', 'server']));
  await client.close();
  return Number(/process_id:(\d+)/.exec(info)![1]);
}

function isRunning(pid: number) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)]).includes('Z');
  } catch {
    return false;
  }
}

function diskUse(dir: string) {
  const sizes = readdirSync(dir, { recursive: true, encoding: 'utf8' }).map(
    (name) => statSync(join(dir, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  return sizes.reduce((sum, size) => sum + size, 0);
}

describe('hiqueue starling', () => {
  test('needs no set-up, ends cleanly on SIGTERM, and resumes where it stopped', async () => {
    const env = { XDG_STATE_HOME: scratchDirectory() };
    const first = await launch([], env);
    expect(first.output).toContain('Listening on 127.0.0.1:');
    const redis = await redisPid(first.url);
    await first.wire.ask(`${set('q', 'a', 3)}${set('q', 'b')}get q/open\r\n`);
    first.child.kill('SIGTERM');
    expect(await first.exited).toBe(0);
    expect(isRunning(redis)).toBe(false);

    const second = await launch([], env);
    expect(await second.wire.ask('get q\r\nget q\r\n')).toBe(value('q', 'a', 3) + value('q', 'b'));
  });

  test('refuses a directory or a port that another server has', async () => {
    const dir = scratchDirectory();
    const { port, wire } = await launch(['-q', dir]);
    const sameDirectory = run(['-q', `${dir}/.`]);
    const samePort = run(['-d', '-q', scratchDirectory(), '-p', String(port)]);
    expect(await sameDirectory.exited).toBe(1);
    expect(sameDirectory.output).toContain(`is using ${dir}`);
    expect(await samePort.exited).toBe(1);
    expect(samePort.output).toContain('address already in use');
    expect(await wire.ask(set('q', 'a'))).toBe('STORED\r\n');
  });

  test('-d returns once it listens, with -P, -L, -v, -h and -t', async () => {
    const dir = scratchDirectory();
    const [pidFile, logFile] = [join(dir, 'starling.pid'), join(dir, 'logs/starling.log')];
    writeFileSync(pidFile, '99999999\r\n');
    const flags = ['-d', '-P', pidFile, '-L', logFile, '-vv', '-h', '127.0.0.1', '-t', '1'];
    const launcher = run([...flags, '--queue_path', join(dir, 'spool')]);
    expect(await launcher.exited).toBe(0);
    const pid = Number(readFileSync(pidFile, 'utf8'));
    onTestFinished(() => void (existsSync(pidFile) && process.kill(pid)));
    const wire = await dial(Number(/:(\d+) /.exec(launcher.output)![1]));
    expect((await wire.stats()).pid).toBe(pid);

    const twin = run([...flags, '-q', join(dir, 'other')]);
    expect(await twin.exited).toBe(1);
    expect(twin.output).toContain(`Process ${pid}`);
    expect(await wire.rest()).toBe('');

    process.kill(pid);
    await until(() => !isRunning(pid));
    expect(existsSync(pidFile)).toBe(false);
    expect(readFileSync(logFile, 'utf8')).toMatch(/Listening.* connected.*Stopped/s);
  });

  test.runIf(process.getuid?.() === 0)('-u gives up root, for its Redis too', async () => {
    const dir = scratchDirectory();
    chmodSync(dir, 0o777);
    const { wire, child, url } = await launch(['-q', dir, '-u', 'nobody'], {
      HIQUEUE_ENGINE: 'auto',
    });
    expect(await wire.ask(set('q', 'a'))).toBe('STORED\r\n');
    const owners = execFileSync('ps', [
      '-o',
      'user=,group=',
      '-p',
      `${child.pid},${await redisPid(url)}`,
    ]);
    expect(String(owners)).toMatch(/^(nobody +no\w+\n){2}$/);
  });

  test.each([
    [['-f', 'starling.yml'], '-f (--config) is not supported'],
    [['--syslog', 'queue'], '-l (--syslog) is not supported'],
    [['-p', '70000'], '0 to 65535'],
    [['--url', 'redis://127.0.0.1:1', '--sync'], 'cannot be combined'],
  ])('refuses %j by name', async (args, message) => {
    const refused = run(args);
    expect(await refused.exited).toBeGreaterThan(0);
    expect(refused.output).toContain(message);
  });

  test('-V prints the version', async () => {
    const running = run(['-V']);
    expect([await running.exited, running.output]).toEqual([0, `${version}\n`]);
  });

  test('with --url it rides out a restart of Redis, and logs no password', async () => {
    const redis = await startRedis({ password: 'sesame', appendOnly: true });
    const server = await launch(['--url', `redis://:sesame@127.0.0.1:${redis.port}`]);
    const waiting = (await dial(server.port)).ask('get q/t=20000\r\n');
    await until(async () => (await redis.call('INFO', 'clients')).includes('blocked_clients:1'));
    await redis.stop();
    await until(() => server.output.includes('Lost'));
    const stored = server.wire.ask(set('q', 'a'));
    await redis.start();
    expect([await stored, await waiting]).toEqual(['STORED\r\n', value('q/t=20000', 'a')]);
    expect(server.output).not.toContain('sesame');
  });

  test('ends with an error when its private Redis dies', async () => {
    const server = await launch(['-q', scratchDirectory()]);
    process.kill(await redisPid(server.url), 'SIGKILL');
    expect(await server.exited).toBe(1);
    expect(server.output).toContain('The private Redis ended');
  });
});

describe('durability', () => {
  test.each([
    [[], 'no'],
    [['--sync'], 'always'],
  ])('what was STORED survives a kill of the server and its Redis: %j', async (flags, policy) => {
    const args = ['-q', scratchDirectory(), ...flags];
    const first = await launch(args);
    const redis = await redisPid(first.url);
    const stored: string[] = [];
    const producers = Array.from({ length: 8 }, async (_, id) => {
      const wire = await dial(first.port);
      for (let n = 0; (await wire.ask(set('q', `${id}:${n}`))) === 'STORED\r\n'; n++) {
        stored.push(`${id}:${n}`);
      }
    });
    await until(() => stored.length > 500);
    process.kill(redis, 'SIGKILL');
    first.child.kill('SIGKILL');
    await Promise.all([...producers, first.exited]);

    const client = await open((await launch(args)).url);
    const found = new Set(await client.queue('q', { codec: 'text' }).peekMany(stored.length + 8));
    expect(stored.filter((item) => !found.has(item))).toEqual([]);
    expect(String(await client.command(['CONFIG', 'GET', 'appendfsync']))).toBe(
      `appendfsync,${policy}`,
    );
  });

  test('an item that was open when the server was killed comes back, even to a plain get', async () => {
    const args = ['-q', scratchDirectory()];
    const first = await launch(args);
    await first.wire.ask(`${set('q', 'a')}get q/open\r\n`);
    first.child.kill('SIGKILL');
    await first.exited;
    const { wire } = await launch(args);
    expect(await wire.ask('get q/t=25000\r\n')).toBe(value('q/t=25000', 'a'));
  });

  test('256 MiB through a queue that is never empty leaves the disk small', async () => {
    const dir = scratchDirectory();
    const { wire } = await launch(['-q', dir]);
    const item = set('q', 'x'.repeat(64 * 1024));
    await wire.ask(item.repeat(100));
    const round = Buffer.from(`${item}get q\r\n`.repeat(16));
    const replyLength = 16 * ('STORED\r\n' + value('q', 'x'.repeat(64 * 1024))).length;
    let peak = 0;
    for (let mib = 0; mib < 256; mib++) {
      wire.socket.write(round);
      await wire.readUntil(({ length }) => length >= replyLength);
      peak = Math.max(peak, diskUse(dir));
      // Redis looks at its log ten times a second, so the peak depends on the pace.
      await sleep(5);
    }
    expect((await wire.stats()).queue_q_items).toBe(100);
    expect(peak).toBeLessThan(160 * MIB);
    await until(() => diskUse(dir) < 32 * MIB);
  }, 60_000);

  test('the disk is given back when a backlog drains', async () => {
    const dir = scratchDirectory();
    const { server, wire } = await serve({ dir });
    const client = await open(server.url);
    await client.command(['CONFIG', 'SET', 'rdbcompression', 'no']);
    await client.queue('q').putMany(Array(64).fill(Buffer.alloc(MIB)));
    expect(diskUse(dir)).toBeGreaterThan(64 * MIB);
    await wire.ask('delete q\r\n');
    await until(() => diskUse(dir) < MIB);
  });
});
