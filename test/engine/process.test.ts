import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { until, useRedis } from '../support/redis';
import { leakCheck, OPTIONS, resultOf, runProgram } from './programs';
import { MODES, openWire, startPeer } from './wires';

const redis = useRedis();

describe.each(MODES)('on the %s engine', { timeout: 120_000 }, (mode) => {
  const options = OPTIONS[mode];

  test.each([
    ['are terminated as they start', 'early'],
    ['are terminated under traffic', 'terminate'],
    ['exit from inside a reply', 'exit'],
  ])('Workers that %s leave nothing open', async (_, ending) => {
    const env = ending === 'terminate' ? leakCheck(mode) : {};
    const result = await resultOf('workers', { url: redis.url, options, ending }, env);
    expect(result).toEqual({ ended: 16, leaked: 0 });
  });

  test('process.exit under traffic gives its code', async () => {
    const result = await runProgram('exit', { url: redis.url, options, ending: 'exit' });
    expect(result).toEqual({ exit: 42, stdout: '', stderr: '' });
  });

  test('an uncaught error under traffic ends the process as usual', async () => {
    const result = await runProgram('exit', { url: redis.url, options, ending: 'throw' });
    expect(result).toMatchObject({ exit: 1, stderr: expect.stringContaining('the planned end') });
  });

  test('what a callback throws becomes an uncaughtException', async () => {
    const caught = await resultOf('throwing', { port: redis.port, options });
    expect(caught).toEqual(['tick', 'microtask', 'promise', 'callback']);
  });

  test('a child process does not keep a connection open', async () => {
    const { wire, write, seen } = openWire(mode, redis.port);
    write('CLIENT ID\r\n');
    await until(() => seen.values.length);
    const child = spawn('sleep', ['100']);
    onTestFinished(() => void child.kill());
    await once(child, 'spawn');
    const listed = () => redis.call('CLIENT', 'LIST', 'ID', seen.values[0]);
    expect(await listed()).toContain('id=');
    wire.destroy();
    await until(async () => !(await listed()).includes('id='));
  });
});

test.each(['native', 'thread'])(
  'a failed write on the %s engine raises no SIGPIPE',
  async (mode) => {
    const port = await startPeer((socket) =>
      socket.resume().on('end', () => setTimeout(() => socket.end(), 200)),
    );
    // On a busy machine the peer may close before the write is tried.
    expect(await resultOf('sigpipe', { port, options: OPTIONS[mode] })).toMatch(/^(EPIPE)?$/);
  },
);
