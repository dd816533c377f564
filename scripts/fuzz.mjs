// Fuzzes the addon's reply path under AddressSanitizer and UBSan, on one core, for a minute.
//
//   npm run fuzz -- [libFuzzer's options, such as -max_total_time=600] [inputs to run again]
import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { provideHiredis } from './hiredis.mjs';
import { PROGRAMS } from './programs.mjs';
import { root, run, say } from './shell.mjs';
import { providePrograms } from './system.mjs';

providePrograms(PROGRAMS.fuzz);

// The corpus is kept, so each run goes on from the last.
const dir = join(root, '.fuzz');
const [corpus, object, fuzzer] = ['corpus', 'hiredis.o', 'replies'].map((name) => join(dir, name));
mkdirSync(corpus, { recursive: true });

say('compiling the fuzzer');
const flags = [
  ...['-O1', '-g', '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all'],
  ...['-Inative', `-I${provideHiredis()}`],
];
run('clang', [...flags, '-std=c99', '-fwrapv', '-c', 'native/hiredis_sources.c', '-o', object]);
const sources = ['test/fuzz/replies.cc', 'native/parser.cc', object];
run('clang++', [...flags, '-std=c++17', ...sources, '-o', fuzzer]);

const args = process.argv.slice(2);
const { status } = spawnSync(
  fuzzer,
  [
    ...['-max_total_time=60', '-max_len=2048', '-timeout=10', '-print_final_stats=1'],
    ...['-dict=test/fuzz/replies.dict', `-artifact_prefix=${dir}/`],
    ...args,
    ...(args.every((arg) => arg.startsWith('-')) ? [corpus] : []),
  ],
  { cwd: root, stdio: 'inherit' },
);
process.exitCode = status ?? 1;
