import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { prebuildPath } from '../../dist/engine/addon.js';
import manifest from '../../package.json';
import { bannerFor, compileApp, run, runApp, useSandbox } from './sandbox';

vi.setConfig({ testTimeout: 300_000, hookTimeout: 600_000 });

const ENTRIES = Object.keys(manifest.exports)
  .filter((entry) => !entry.endsWith('.json'))
  .map((entry) => join('hiqueue', entry));
const NATIVE = { engine: 'native' };
const NO_COMPILER = { CC: 'no-such-cc', CXX: 'no-such-c++' };

const sandbox = useSandbox();
let clone, firstStart, tarball, app;

async function pack(dir, ...flags) {
  const out = sandbox.folder('pack');
  const { stdout } = await run(dir, ['npm', 'pack', '--json', '--pack-destination', out, ...flags]);
  const [{ filename, files, integrity }] = Object.values(JSON.parse(stdout));
  return { path: join(out, filename), files: files.map(({ path }) => path), integrity };
}

beforeAll(async () => {
  clone = await sandbox.clone();
  firstStart = await run(clone, ['npm', 'start']);
  tarball = await pack(clone);
  app = await sandbox.install(tarball.path, [], NO_COMPILER);
});

describe('npm start', () => {
  test('sets up a fresh clone and runs the demo on the addon', () => {
    expect(firstStart.stdout).toMatch(
      /Engine: native\n.*1,000,000 messages.*put .* messages\/s.*All arrived in order; 0 left.*p99 \d/s,
    );
  });

  test('changes nothing that git tracks, and has nothing to do a second time', async () => {
    expect((await run(clone, ['git', 'status', '--porcelain'])).stdout).toBe('');
    expect((await run(clone, ['node', 'scripts/setup.mjs', 'start'])).stderr).toBe('');
  });
});

describe('the tarball', () => {
  test("holds a prebuild, the sources and hiredis's licence, and no leftovers", () => {
    const wanted = [
      prebuildPath('.'),
      'binding.gyp',
      'native/addon.cc',
      'native/vendor/hiredis/COPYING',
      'LICENSE',
    ];
    expect(tarball.files).toEqual(expect.arrayContaining(wanted));
    expect(
      tarball.files.filter((file) => /^(build|src|test|bench)\/|tsbuildinfo/.test(file)),
    ).toEqual([]);
  });

  test('is the same when packed with --ignore-scripts', async () => {
    expect((await pack(clone, '--ignore-scripts')).integrity).toBe(tarball.integrity);
  });

  test('refuses to install if it was packed before anything was built', async () => {
    const unbuilt = await pack(await sandbox.clone(), '--ignore-scripts');
    // Before version 11, npm runs the prepare script even so.
    const installing = sandbox.install(unbuilt.path);
    if (unbuilt.files.includes('dist/index.js'))
      expect(await runApp(await installing)).toEqual(NATIVE);
    else await expect(installing).rejects.toThrow('packed before it was built');
  });

  test('runs natively when installed with --ignore-scripts', async () => {
    expect(await runApp(await sandbox.install(tarball.path, ['--ignore-scripts']))).toEqual(NATIVE);
  });
});

describe('the installed package', () => {
  test.each(['cjs', 'esm'])('runs natively from %s', async (format) => {
    expect(await runApp(app, await compileApp(app, format))).toEqual(NATIVE);
  });

  test.each(ENTRIES)('gives import and require the same %s', async (entry) => {
    const script = `const required = require('${entry}');
      import('${entry}').then((imported) => console.log(JSON.stringify(
        Object.keys(required).map((name) => imported[name] === required[name]))))`;
    const same = JSON.parse((await run(app, ['node', '-e', script])).stdout);
    expect(new Set(same)).toEqual(new Set([true]));
  });

  test('has a working command', async () => {
    const { stdout } = await run(app, ['node_modules/.bin/hiqueue', '--version']);
    expect(stdout).toContain(manifest.version);
  });

  test.each([
    ['NodeNext', 'NodeNext'],
    ['Preserve', 'Bundler'],
  ])(
    'passes strict TypeScript without skipLibCheck, as module %s',
    async (module, moduleResolution) => {
      const reexports = ENTRIES.map((entry, index) => `export * as entry${index} from '${entry}';`);
      const source = [readFileSync('test/package/consumer/app.mts', 'utf8'), ...reexports].join(
        '\n',
      );
      const files = ['typed.mts', 'typed.cts'];
      for (const file of files) writeFileSync(join(app, file), source);
      const compilerOptions = {
        strict: true,
        noEmit: true,
        module,
        moduleResolution,
        target: 'ES2022',
        lib: ['ES2022'],
        types: ['node'],
        typeRoots: [resolve('node_modules/@types')],
      };
      writeFileSync(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
      expect((await run(app, ['node', resolve('node_modules/typescript/bin/tsc')])).stdout).toBe(
        '',
      );
    },
  );
});

describe.each(['cjs', 'esm'])('an esbuild bundle in %s format', (format) => {
  let name, away;
  beforeAll(async () => {
    name = await compileApp(app, format, true);
    away = sandbox.folder('deployed');
    cpSync(join(app, name), join(away, name));
  });

  test('runs natively beside node_modules', async () => {
    expect(await runApp(app, name)).toEqual(NATIVE);
  });

  test('falls back on its own, and says what to do', async () => {
    expect(await runApp(away, name)).toEqual({
      engine: 'js',
      fallbackReason: expect.stringContaining('HIQUEUE_ADDON'),
    });
  });

  test('runs natively with HIQUEUE_ADDON', async () => {
    expect(await runApp(away, name, { HIQUEUE_ADDON: prebuildPath(clone) })).toEqual(NATIVE);
  });

  test('can hold every entry point', async () => {
    const source = ENTRIES.map((entry, index) => `export * as entry${index} from '${entry}';`).join(
      '\n',
    );
    const outfile = join(away, `all-${name}`);
    const { warnings } = await build({
      stdin: { contents: source, resolveDir: app },
      bundle: true,
      platform: 'node',
      format,
      outfile,
      banner: bannerFor(format),
    });
    expect(warnings).toEqual([]);
    expect((await run(away, ['node', outfile])).stderr).toBe('');
  });
});

describe('on a platform with no prebuild', () => {
  let bare;
  beforeAll(async () => {
    const dir = sandbox.folder('unpacked');
    await run(dir, ['tar', '-xzf', tarball.path, '--strip-components=1']);
    rmSync(join(dir, 'prebuilds'), { recursive: true });
    bare = join(sandbox.folder('bare'), 'hiqueue.tgz');
    await run(dirname(dir), ['tar', '-czf', bare, basename(dir)]);
  });

  test('the install compiles the addon', async () => {
    expect(await runApp(await sandbox.install(bare))).toEqual(NATIVE);
  });

  test('with no compiler either, the install succeeds and the fallback runs', async () => {
    expect(await runApp(await sandbox.install(bare, [], NO_COMPILER))).toEqual({
      engine: 'js',
      fallbackReason: expect.stringContaining('npm rebuild hiqueue'),
    });
  });
});

test('an absolute HIREDIS_DIR is compiled in, although there is a prebuild', async () => {
  const hiredis = sandbox.folder('hiredis');
  cpSync(join(clone, 'native/vendor/hiredis'), hiredis, { recursive: true });
  const reader = join(hiredis, 'read.c');
  writeFileSync(
    reader,
    readFileSync(reader, 'utf8').replaceAll('Bad integer value', 'Marked by the test'),
  );

  const dir = await sandbox.install(tarball.path, [], { HIREDIS_DIR: hiredis });
  const built = join(dir, 'node_modules/hiqueue/build/Release/hiqueue.node');
  expect(readFileSync(built).includes('Marked by the test')).toBe(true);
  expect(await runApp(dir, undefined, { HIQUEUE_ADDON: built })).toEqual(NATIVE);
});
