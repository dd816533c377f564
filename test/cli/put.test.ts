import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LineReader } from '../../dist/cli/lines.js';
import { open, startRedis, uniqueName, until, useRedis } from '../support/redis';
import { asLines, cliFor, numbered, tempFile } from './run';

const redis = useRedis();
const cli = cliFor(redis);

async function stored(name: string) {
  const list: string[] = await redis.call('LRANGE', name, 0, -1);
  return list.reverse().map((item) => Buffer.from(item, 'latin1').toString());
}

test('puts arguments in order, at either end and with high priority', async () => {
  const name = uniqueName();
  expect(await cli.run(['put', name, 'a', '', '--', '-é'])).toMatchObject({ code: 0, stdout: '' });
  const urgent = await cli.run(['put', name, 'first', '--priority', 'HIGH', '--json']);
  expect(urgent.json).toEqual([{ queue: name, count: 1, size: 4 }]);
  await cli.run(['put', name, 'right', '--push', 'right']);
  expect(await stored(name)).toEqual(['right', 'first', 'a', '', '-é']);
});

test('reads a saved file like a clean one, and says what it skipped', async () => {
  const name = uniqueName();
  const { stderr, code } = await cli.run(['put', name], '\ufeffone\r\n\r\n twö \r\nthree\r\n \t');
  expect(code).toBe(0);
  expect(stderr).toContain('skipped 2 blank lines');
  expect(await stored(name)).toEqual(['one', ' twö ', 'three']);
});

test('blank lines are skipped in any encoding, or kept on request', async () => {
  const name = uniqueName();
  await cli.run(['put', name, '--keep-blank'], '\n \n');
  await cli.run(['put', name, '-e', 'hex'], '61\n=\n\n');
  expect(await stored(name)).toEqual(['', ' ', 'a', '']);
});

test('any line ending and any split into chunks give the same messages', () => {
  const line = fc.string({ unit: fc.constantFrom('a', ' ', '\t', 'é', '😀'), maxLength: 5 });
  const ending = fc.constantFrom('\n', '\r\n', '\r');
  fc.assert(
    fc.property(
      fc.array(line),
      ending,
      fc.boolean(),
      fc.boolean(),
      fc.integer({ min: 1, max: 9 }),
      (first, end, bom, final, step) => {
        const lines = [...first, 'last'];
        const input = Buffer.from((bom ? '\ufeff' : '') + lines.join(end) + (final ? end : ''));
        const reader = new LineReader('text', true);
        const messages = [];
        for (let at = 0; at < input.length; at += step)
          messages.push(...reader.push(input.subarray(at, at + step)));
        expect([...messages, ...reader.end()].map(String)).toEqual(lines);
      },
    ),
    { seed: 7, numRuns: 500 },
  );
});

test.each([
  [
    'Latin-1',
    [],
    Buffer.from('ok\ncaf\xe9\nlater\n', 'latin1'),
    /line 2 is not UTF-8.*Lines 1 to 1 were/,
    ['ok'],
  ],
  ['UTF-16', [], Buffer.from('a\nb\n', 'utf16le'), /line 1 is not UTF-8.*Nothing was sent/, []],
  ['bad base64', ['-e', 'base64'], 'b2s=\nno way!\n', /line 2 is not valid base64/, ['ok']],
  ['bad hex', ['-e', 'hex'], '6F6b\nabc\n', /line 2 is not valid hex/, ['ok']],
])('stops at %s and says how far it got', async (_, args, input, error, kept) => {
  const name = uniqueName();
  const { code, stderr } = await cli.run(['put', name, ...args], input);
  expect(code).toBe(1);
  expect(stderr).toMatch(error);
  expect(await stored(name)).toEqual(kept);
});

test('a file is one message, byte for byte', async () => {
  const name = uniqueName();
  const bytes = Buffer.concat([Buffer.from('\ufeff\r\n'), randomBytes(300_000)]);
  await cli.run(['put', name, '--file', tempFile('blob', bytes)]);
  await cli.run(['put', name, '--file', '-'], bytes);
  const queue = (await open(redis.url)).queue(name);
  expect((await queue.tryGet())!.equals(bytes)).toBe(true);
  expect((await cli.run(['get', name, '--raw'])).bytes.equals(bytes)).toBe(true);

  const missing = await cli.run(['put', name, '--file', '/no/such/file']);
  expect(missing).toMatchObject({ code: 1, stderr: expect.stringContaining('/no/such/file') });
});

test('sends lines as they come, and reports them when interrupted', async () => {
  const name = uniqueName();
  const { child, done } = cli.start(['put', name]);
  child.stdin.write('a\nb\nunfinished');
  await until(async () => (await redis.call('LLEN', name)) === 2);
  child.kill('SIGINT');
  expect(await done).toMatchObject({
    code: 130,
    stderr: expect.stringContaining('Lines 1 to 2 were sent'),
  });
  expect(await stored(name)).toEqual(['a', 'b']);
});

test('a full server stops it at a line that it names', async () => {
  const small = await startRedis({ args: ['--maxmemory', '3mb'] });
  const { code, stderr } = await cliFor(small).run(['put', 'q'], asLines(numbered(400_000)));
  expect(code).toBe(1);
  expect(Number(/Lines 1 to (\d+) were sent/.exec(stderr)![1])).toBe(await small.call('LLEN', 'q'));
});
