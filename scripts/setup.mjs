// Readies a checkout for a task: `node scripts/setup.mjs start|test|lint|pack`. Each step does
// nothing when its result is already there. Only Node's own modules exist when this starts.
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildAddon } from './addon.mjs';
import { nodeGyp } from './gyp.mjs';
import { provideHiredis } from './hiredis.mjs';
import { PROGRAMS } from './programs.mjs';
import { npm, root, run, say, succeeds } from './shell.mjs';
import { providePrograms } from './system.mjs';

const readJson = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));

function provideDependencies() {
  const stale = Object.entries(readJson('package-lock.json').packages).some(
    ([dir, { version, optional }]) => {
      if (dir === '' || optional) return false;
      const manifest = join(dir, 'package.json');
      return !existsSync(join(root, manifest)) || readJson(manifest).version !== version;
    },
  );
  if (!stale) return;
  if (lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink()) {
    return say('node_modules differs from package-lock.json, but is a link and is left alone');
  }
  say('installing dependencies');
  npm(['install', '--no-save', '--include=dev', '--include=optional']);
}

const compile = () => run(process.execPath, ['scripts/build.mjs']);

function provideSqlite() {
  if (succeeds(`"${process.execPath}" -e "require('better-sqlite3')(':memory:')"`)) return;
  say('compiling better-sqlite3 for the ledger tests, which takes a minute or two');
  nodeGyp(join(root, 'node_modules/better-sqlite3'));
}

/** Runs a step that the task can do without. */
async function attempt(step, consequence) {
  try {
    await step();
  } catch (error) {
    say(`${error.message}\n${consequence}`);
  }
}

/** Git installs come here too, and have to succeed where there is no compiler. */
async function pack() {
  provideDependencies();
  compile();
  const hiredis = provideHiredis();
  await attempt(
    () => buildAddon(hiredis),
    'The addon was not built, so the JavaScript engine will run.',
  );
}

const TASKS = {
  pack,
  async start() {
    providePrograms(PROGRAMS.start);
    await pack();
  },
  async test() {
    await attempt(() => providePrograms(PROGRAMS.test), 'The tests that need it will fail.');
    provideDependencies();
    compile();
    await buildAddon(provideHiredis());
    provideSqlite();
  },
  lint() {
    providePrograms(PROGRAMS.lint);
    provideDependencies();
  },
};

try {
  const task = TASKS[process.argv[2]];
  if (!task) throw new Error(`Name a task: ${Object.keys(TASKS).join(', ')}.`);
  await task();
} catch (error) {
  say(error.message);
  process.exitCode = 1;
}
