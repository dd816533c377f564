// Builds the addon under each sanitizer and runs tests on it.
//
//   npm run test:sanitize -- [address|thread] [vitest filters and options]
import { execFileSync, spawnSync } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { nodeGyp } from './gyp.mjs';
import { root, say } from './shell.mjs';

const SANITIZERS = {
  address: {
    flags: '-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS',
    runtime: 'libasan.so',
    // A short quarantine lets the tests of memory use mean something. A search for leaks takes
    // seconds, so tests ask for one where it can find most.
    options: 'quarantine_size_mb=32:detect_leaks=0',
    projects: ['once', 'native', 'thread'],
    files: ['test/engine', 'test/queue'],
  },
  thread: {
    flags: '-fsanitize=thread',
    runtime: 'libtsan.so',
    options: 'exitcode=0',
    projects: ['once', 'thread'],
    files: ['test/engine/wire', 'test/engine/io-thread', 'test/engine/process'],
  },
};

const CHILD = join(root, 'scripts/sanitize-child.cjs');

/** Builds beside links to the sources, which leaves the checkout's own addon alone. */
function build(dir, flags) {
  for (const name of ['binding.gyp', 'native', 'node_modules']) {
    symlinkSync(join(root, name), join(dir, name));
  }
  const compile = `${flags} -O1 -g -fno-omit-frame-pointer`;
  // An addon that a Worker has unloaded could not be named in a report.
  const link = `${flags} -Wl,-z,nodelete`;
  Object.assign(process.env, { CC: 'gcc', CXX: 'g++' });
  Object.assign(process.env, { CFLAGS: compile, CXXFLAGS: compile, LDFLAGS: link });
  nodeGyp(dir);
  return join(dir, 'build/Release/hiqueue.node');
}

/** A program that starts Node with the sanitizer's runtime, which has to be loaded first. */
function wrapNode(dir, runtime) {
  const library = execFileSync('g++', [`-print-file-name=${runtime}`], { encoding: 'utf8' }).trim();
  const command = `LD_PRELOAD='${library}' exec '${process.execPath}' --require '${CHILD}' "$@"`;
  writeFileSync(join(dir, 'node'), `#!/bin/sh\n${command}\n`, { mode: 0o755 });
  return join(dir, 'node');
}

/**
 * Node is not built for sanitizers, so it seems to leak and to race. A leak or a race counts if the
 * addon itself made the allocation or an access; any other kind of report always counts.
 */
function findings(logs) {
  const byAddon = /^\s*#[01] .*hiqueue\.node$/m;
  return readdirSync(logs).flatMap((name) => {
    const log = readFileSync(join(logs, name), 'utf8');
    if (/ERROR: (Address|Thread)Sanitizer|runtime error:|CHECK failed/.test(log)) return [log];
    return log
      .split(/^(?=\w+ leak of |WARNING: )/m)
      .filter((report) => byAddon.test(report.split(/^ {2}(?:Location|Mutex|Thread) /m)[0]));
  });
}

function check(name, dir, vitestArguments) {
  const { flags, runtime, options, projects, files } = SANITIZERS[name];
  const logs = join(dir, 'logs');
  mkdirSync(logs);
  const settings = `${options}:log_path=${logs}/report:stack_trace_format='  #%n %F %S %m'`;
  const env = {
    ...process.env,
    SANITIZED_NODE: wrapNode(dir, runtime),
    ASAN_OPTIONS: settings,
    UBSAN_OPTIONS: `${settings}:print_stacktrace=1`,
    TSAN_OPTIONS: settings,
  };
  const trial = spawnSync(env.SANITIZED_NODE, ['-e', '0'], { env, encoding: 'utf8' });
  if (trial.status !== 0 || trial.stderr) {
    say(`Node cannot start under the ${name} sanitizer here.\n${trial.stderr}`);
    // ThreadSanitizer accepts only some kernels' layouts of memory.
    return name === 'thread';
  }

  say(`compiling the addon with ${flags}`);
  env.HIQUEUE_ADDON = build(dir, flags);
  const vitest = [
    `--require=${CHILD}`,
    join(root, 'node_modules/vitest/vitest.mjs'),
    'run',
    '--testTimeout=120000',
    ...projects.map((project) => `--project=${project}`),
    ...(vitestArguments.length > 0 ? vitestArguments : files),
  ];
  const { status } = spawnSync(process.execPath, vitest, { cwd: root, env, stdio: 'inherit' });
  const reports = findings(logs);
  for (const report of reports) console.error(report);
  say(`the ${name} sanitizer made ${reports.length} reports`);
  return status === 0 && reports.length === 0;
}

const args = process.argv.slice(2);
const names = Object.hasOwn(SANITIZERS, args[0]) ? [args.shift()] : Object.keys(SANITIZERS);
for (const name of names) {
  const dir = mkdtempSync(join(tmpdir(), 'hq-sanitize-'));
  try {
    if (!check(name, dir, args)) process.exitCode = 1;
  } finally {
    rmSync(dir, { recursive: true });
  }
}
