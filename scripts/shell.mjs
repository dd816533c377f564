// What the set-up scripts share. They print to stderr, since callers parse `npm pack`'s stdout.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { dirname } from 'node:path';

export const root = dirname(import.meta.dirname);

export const say = (message) => console.error(`hiqueue: ${message}`);

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Runs a program in the package's folder. Its output is shown only if it fails, as the error. */
export function run(program, args, options = {}) {
  const result = spawnSync(program, args, {
    cwd: root,
    encoding: 'utf8',
    maxBuffer: Infinity,
    ...options,
  });
  if (result.status === 0) return;
  const output = result.error?.message ?? `${result.stdout ?? ''}${result.stderr ?? ''}`;
  throw new Error(`"${[program, ...args].join(' ')}" failed.\n${output}`.trim());
}

export const succeeds = (command) =>
  spawnSync(command, { cwd: root, shell: true, stdio: 'ignore' }).status === 0;

/** Runs npm, undoing the flags that it would inherit from an outer `npm pack` or `npm install`. */
export function npm(args) {
  run('npm', [
    ...args,
    '--ignore-scripts',
    '--dry-run=false',
    '--global=false',
    '--location=project',
  ]);
}
