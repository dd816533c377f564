import { statSync } from 'node:fs';
import { PermanentError } from 'hiqueue';
import { describe, expect, test } from 'vitest';
import { open, uniqueName, until, useRedis } from '../support/redis';
import { cliFor, tempFile } from './run';

const redis = useRedis();
const cli = cliFor(redis);

describe.runIf(process.platform === 'linux')('on a terminal', () => {
  test.each([
    ['Y\r', 0, 0],
    ['\r', 1, 2],
    ['\x03', 130, 2],
  ])('clear asks, and is answered %j', async (answer, code, left) => {
    const name = uniqueName();
    await redis.call('LPUSH', name, 'a', 'b');
    const { child, output, done } = cli.terminal(`clear ${name}`);
    await until(() => output.stdout.includes(`delete 2 messages from ${name}`));
    child.stdin.write(answer);
    expect((await done).code).toBe(code);
    expect(await redis.call('LLEN', name)).toBe(left);
  });

  test('top redraws, and gives the screen back on q', async () => {
    const name = uniqueName();
    await redis.call('LPUSH', name, 'a');
    const { child, output, done } = cli.terminal(`top ${name} -i 50`);
    await until(() => output.stdout.includes('1 waiting'));
    await redis.call('LPUSH', name, 'b');
    await until(() => output.stdout.includes('2 waiting'));
    child.stdin.write('q');
    expect((await done).code).toBe(0);
    expect(output.stdout.endsWith('\x1b[?25h\x1b[?1049l')).toBe(true);
  });

  test('put shows its progress while input arrives', async () => {
    const { output } = cli.terminal(`put ${uniqueName()}`, 'while echo x; do sleep 0.05; done |');
    await until(() => /\d+ messages {2}[\d,]+\/s/.test(output.stdout));
    expect(output.stdout).not.toContain('\n');
  });

  test('put from a file and get to one show how far they are', async () => {
    const name = uniqueName();
    const file = tempFile('lines', 'x\n'.repeat(1_000_000));
    for (const words of [`put ${name} < ${file}`, `get ${name} --all > ${file}`]) {
      expect((await cli.terminal(words).done).stdout, words).toMatch(/[█░]{24} +\d+% /);
    }
    expect(statSync(file).size).toBe(2_000_000);
  });

  test('names, messages and errors cannot send escape sequences', async () => {
    const controls = '\x1b]0;title\x07\u009b2J\u202e';
    const queue = (await open(redis.url)).queue(`odd${controls}`);
    await queue.putMany([controls, controls, Buffer.from([0x9b, 0x1b, 0xff]), controls]);
    await (await queue.reserve())!.fail(new PermanentError(controls));

    const name = `'${queue.name}'`;
    for (const words of [
      'ls',
      'ls --json',
      'top -n 1',
      `peek ${name} -n 3`,
      `dead list ${name}`,
      `dead list ${name} --json`,
      `get ${name} --raw`,
      `get ${name} --all`,
      `get ${name}`,
      `pause ${name}`,
      name,
    ]) {
      const { stdout } = await cli.terminal(words).done;
      expect(stdout, words).toContain(']0;title');
      const foreign = stdout.replaceAll('\r\x1b[K', '').replaceAll('\r\n', '');
      expect(foreign, words).not.toMatch(/[\p{Cc}\u202e\ufffd]/u);
    }
  });
});
