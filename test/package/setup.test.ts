import {
  appendFileSync,
  cpSync,
  existsSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { run, useSandbox } from './sandbox';

const sandbox = useSandbox();

function copyOfScripts() {
  const dir = sandbox.folder('scripts');
  cpSync('scripts', join(dir, 'scripts'), { recursive: true });
  return dir;
}

const evaluate = (dir, source, env = {}) =>
  run(dir, [process.execPath, '--input-type=module', '-e', source], env);

describe('hiredis', () => {
  const provide = (dir, env?) =>
    evaluate(dir, "(await import('./scripts/hiredis.mjs')).provideHiredis()", env);

  test('is fetched again if a file was changed', async () => {
    const dir = copyOfScripts();
    const reader = join(dir, 'native/vendor/hiredis/read.c');
    await provide(dir);
    const original = readFileSync(reader, 'utf8');
    appendFileSync(reader, '/* changed */');
    await provide(dir);
    expect(readFileSync(reader, 'utf8')).toBe(original);
  });

  test('is refused if it differs from a pinned digest', async () => {
    const dir = copyOfScripts();
    const script = join(dir, 'scripts/hiredis.mjs');
    writeFileSync(script, readFileSync(script, 'utf8').replace("'read.c': '5", "'read.c': '0"));
    await expect(provide(dir)).rejects.toThrow('do not match their pinned digests: read.c.');
    expect(existsSync(join(dir, 'native'))).toBe(false);
  });

  test('is not looked for in a HIREDIS_DIR that lacks it', async () => {
    const dir = copyOfScripts();
    await expect(provide(dir, { HIREDIS_DIR: dir })).rejects.toThrow(`${dir} has no hiredis.c`);
  });
});

describe('a missing redis-server', () => {
  /** Runs with nothing on PATH but a stand-in for Homebrew, which needs no root. */
  function provideWithBrew(script) {
    const bin = sandbox.folder('bin');
    if (script) writeFileSync(join(bin, 'brew'), `#!/bin/sh\n${script}`, { mode: 0o755 });
    symlinkSync('/bin/ln', join(bin, 'ln'));
    const source = `import { PROGRAMS } from './scripts/programs.mjs';
      import { providePrograms } from './scripts/system.mjs';
      providePrograms(PROGRAMS.start);`;
    return evaluate('.', source, { PATH: bin });
  }

  test('is installed with the package manager, saying so', async () => {
    const { stderr } = await provideWithBrew(
      '[ "$*" = "install redis" ] && ln -s /bin/sh "$PATH/redis-server"',
    );
    expect(stderr).toContain('installing redis with brew');
  });

  test('gives the command to run if that fails', async () => {
    await expect(provideWithBrew('exit 1')).rejects.toThrow('Run: brew install redis');
  });

  test('is named where there is no known package manager', async () => {
    await expect(provideWithBrew('')).rejects.toThrow('Could not install redis-server.');
  });
});
