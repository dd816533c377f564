// A reference for the lone-caller rows, which takes no part in "the best peer".
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { latency } from '../harness/metrics.mjs';
import { RESULTS } from '../harness/results.mjs';

const PROGRAM = `${RESULTS}/busy-poll`;
const CALLS_PER_MS = 64;

export const busyPoll = {
  reference: true,
  open() {
    mkdirSync(RESULTS, { recursive: true });
    execFileSync('cc', [
      '-O2',
      '-o',
      PROGRAM,
      fileURLToPath(new URL('busy-poll.c', import.meta.url)),
    ]);
  },

  /** Puts messages and gets them back, and times the half that the row is about. */
  async run(_, { url, key, row, time, redis }) {
    const count = time * CALLS_PER_MS;
    const repeat = (...args) => {
      const command = `*${args.length}\r\n${args.map((arg) => `$${arg.length}\r\n${arg}\r\n`).join('')}`;
      const output = execFileSync(PROGRAM, [new URL(url).port, count, command], {
        maxBuffer: Infinity,
      });
      return String(output).trim().split('\n').map(Number);
    };
    const puts = repeat('LPUSH', key, 'x'.repeat(64));
    const gets = repeat('RPOP', key);
    assert.equal(await redis('llen', key), 0);
    const times = row.name.startsWith('put') ? puts : gets;
    return { rate: (count / times.reduce((sum, each) => sum + each)) * 1e6, ...latency(times) };
  },
};
