// Runs one of programs/ in a process of its own, where a crash or a hang can be seen.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';

export const OPTIONS = {
  js: { engine: 'js', io: 'auto' },
  native: { engine: 'native', io: 'auto' },
  thread: { engine: 'native', io: 'thread' },
};

/** Under `npm run test:sanitize`, has a program searched for leaks as it ends. */
export const leakCheck = (mode: string) =>
  mode === 'js' ? {} : { LSAN_OPTIONS: 'detect_leaks=1:exitcode=0' };

export function runProgram(name: string, input: object, env = {}) {
  const file = join(import.meta.dirname, 'programs', `${name}.cjs`);
  return new Promise<{ exit: number | string; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      process.execPath,
      ['--expose-gc', file, JSON.stringify(input)],
      { env: { ...process.env, ...env } },
      (_, stdout, stderr) => resolve({ exit: child.signalCode ?? child.exitCode!, stdout, stderr }),
    );
    onTestFinished(() => void child.kill('SIGKILL'));
  });
}

/** The JSON printed by a program that must end cleanly and unaided. */
export async function resultOf(name: string, input: object, env = {}) {
  const { exit, stdout, stderr } = await runProgram(name, input, env);
  expect({ exit, stderr }).toEqual({ exit: 0, stderr: '' });
  return JSON.parse(stdout);
}
