import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { open, uniqueName, until, useRedis } from '../support/redis';
import { cliFor, tempFile } from './run';

const redis = useRedis();
const cli = cliFor(redis);

async function queueOf(...messages: (string | Buffer)[]) {
  const queue = (await open(redis.url)).queue(uniqueName());
  await queue.putMany(messages);
  return queue;
}

test('a module finishes its running message on SIGTERM, and the process ends', async () => {
  const queue = await queueOf('{"n":1}', '{"n":2}');
  const module = tempFile(
    'handler #1.mjs',
    `import { once } from 'node:events';
     export const codec = 'json';
     setInterval(() => {}, 1000);
     export default async ({ n }) => {
       const stopping = once(process, 'SIGTERM');
       console.log('start', n);
       await stopping;
       await new Promise((resolve) => setTimeout(resolve, 200));
       console.log('end', n);
     };`,
  );
  const { child, output, done } = cli.start(['work', queue.name, module]);
  await until(() => output.stdout);
  child.kill('SIGTERM');
  expect(await done).toMatchObject({ code: 0, stdout: 'start 1\nend 1\n' });
  expect(await queue.counts()).toEqual({ waiting: 1, active: 0, delayed: 0, dead: 0 });
});

test.each([
  ['CommonJS', 'module.exports = (text) => console.log(text);', 'hi'],
  ['compiled', 'exports.__esModule = true; exports.default = (text) => console.log(text);', 'hi'],
  [
    'job',
    'module.exports = { say: ([text]) => console.log(text) };',
    '{"Class":"say","Args":["hi"]}',
  ],
])('runs a %s module', async (_, source, message) => {
  const queue = await queueOf(message);
  const { child, output, done } = cli.start([
    'work',
    queue.name,
    tempFile('h.cjs', source),
    '--codec',
    'text',
    '--json',
  ]);
  await until(() => output.stdout === 'hi\n');
  child.kill('SIGINT');
  expect((await done).stdout).toBe(`hi\n{"queue":"${queue.name}","completed":1,"failed":0}\n`);
});

test('a command gets the exact bytes, and its exit code decides', async () => {
  const queue = await queueOf('0', '65', '1');
  const script = 'code=$(cat); echo "$code/$HIQUEUE_ATTEMPT"; echo "why $code" >&2; exit $code';
  const { output } = cli.start([
    'work',
    queue.name,
    '--attempts',
    '2',
    '--backoff',
    '1',
    '--',
    'sh',
    '-c',
    script,
  ]);
  await until(async () => (await queue.counts()).dead === 2);
  expect(output.stdout).toBe('0/1\n65/1\n1/1\n1/2\n');
  expect((await queue.dead.list()).map(({ error }) => error).sort()).toEqual([
    expect.stringContaining('sh exited with code 1: why 1'),
    expect.stringContaining('sh exited with code 65: why 65'),
  ]);

  const bytes = Buffer.from('$(exit 1)\0\xff\r\n', 'latin1');
  const copy = cli.start(['work', (await queueOf(bytes)).name, '--', 'cat']);
  await until(() => copy.output.bytes.equals(bytes));
});

test('a command that outlasts the grace is killed with its children, and its message returns', async () => {
  const queue = await queueOf('slow');
  const { child, output, done } = cli.start([
    'work',
    queue.name,
    '--grace',
    '50',
    '--',
    'sh',
    '-c',
    'sleep 600 & echo $!; wait',
  ]);
  const pid = Number(await until(() => output.stdout));
  child.kill('SIGINT');
  expect((await done).code).toBe(0);
  await until(() => !isRunning(pid));
  expect(await queue.reserve({ timeout: 0 })).toMatchObject({ attempt: 1 });
});

test('an echo of a signal is ignored, but a later one ends the process and its command', async () => {
  const queue = await queueOf('slow');
  const { child, output, done } = cli.start([
    'work',
    queue.name,
    '--',
    'sh',
    '-c',
    'echo $$; exec sleep 600',
  ]);
  const pid = Number(await until(() => output.stdout));
  child.kill('SIGINT');
  child.kill('SIGTERM');
  await until(() => output.stderr.includes('finishing'));
  await sleep(600);
  expect(isRunning(pid)).toBe(true);
  child.kill('SIGHUP');
  expect((await done).code).toBe(129);
  await until(() => !isRunning(pid));
});

test('a daemon that a command leaves behind does not keep the worker from ending', async () => {
  const queue = await queueOf('x');
  const { child, output, done } = cli.start([
    'work',
    queue.name,
    '--',
    'sh',
    '-c',
    'sleep 600 > /dev/null & echo $!',
  ]);
  const pid = Number(await until(() => output.stdout));
  onTestFinished(() => void process.kill(pid));
  child.kill('SIGTERM');
  expect((await done).code).toBe(0);
});

test('a command that outlasts --timeout fails', async () => {
  const queue = await queueOf('slow');
  const { output } = cli.start([
    'work',
    queue.name,
    '-t',
    '500',
    '--attempts',
    '1',
    '--',
    'sh',
    '-c',
    'echo $$; exec sleep 600',
  ]);
  await until(async () => (await queue.counts()).dead === 1);
  await until(() => !isRunning(Number(output.stdout)));
});

test('a handler that cannot run costs no message anything', async () => {
  const queue = await queueOf('safe');
  const cases = [
    [['./absent.mjs'], 2, 'there is no module'],
    [[tempFile('h.mjs', 'export const other = 1;')], 2, 'default export'],
    [[tempFile('h.mjs', 'throw new Error("boom");')], 1, 'boom'],
    [['--', 'no-such-command'], 2, 'no such executable'],
    [['--', tempFile('h', '#!/no/such/interpreter\n', 0o755)], 1, 'cannot run'],
  ] as const;
  for (const [words, code, text] of cases) {
    expect(await cli.run(['work', queue.name, ...words])).toMatchObject({
      code,
      stderr: expect.stringContaining(text),
    });
  }
  expect(await queue.reserve({ timeout: 0 })).toMatchObject({ attempt: 1 });
});

/** An orphan that has ended stays a zombie where no init process reaps it. */
function isRunning(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
