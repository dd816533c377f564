// The benchmark's command line. docs/benchmarks.md has the method.
//
// A suite is bench/suites/<name>.mjs, whose default export is { title, note?, clients, rows }:
//
//   clients: { [name]: {          'native' and 'fallback' are hiqueue, run with HIQUEUE_ENGINE set;
//     open(context),              any other name is a peer. Import the library inside open, so that
//     pureJs?,                    a process holds one client. The fallback is judged against pureJs
//     variants?(row),             peers. Each variant, such as { strings: true }, is opened as
//   } }                           context.variant, and the best one counts.
//
//   A `reference` client has its own run, and joins only rows whose `clients` match it.
//
//   rows: [{
//     name,
//     run(opened, context),       One round, in the client's own process. Returns { [metric]: number }
//                                 and throws if anything was lost or changed.
//     metrics?,                   Names from harness/metrics.mjs; ['rate'] by default.
//     goals?, fallbackGoals?,     { [metric]: { floor, aim } }, in times better than the best peer.
//     clients?,                   A RegExp, if only some take part.
//     setup?({ url, pid, redis, defer, quick }),   In the runner, once. What it returns joins the
//                                 context; defer(fn) runs fn when the row is over.
//     remote?(opened, context, argument),   Run by context.remote(argument, n) in the client's nth
//                                 further process.
//     open?(client, context),     In place of client.open. What is opened may have a close().
//     longer?, once?, fresh?,     A factor on the time; one round, no warm-up; a process per round.
//     launcher?, headline?,       A command to start Node under; a label for the chart.
//   }]
//
//   context: { url, key, row, variant, quick, warmup, time, redis(...args), remote, measure }
//     url is a private Redis, new for each row; key is a name that no other client uses; time is how
//     many ms a round should last; redis runs a command on the runner's connection, with strings.
//     measure({ run(count), before?(count), after?(count), step?, max? }) times run alone, on a count
//     that it fits to the time (a multiple of step), and returns { rate, cpu, thread }.
//
// Import hiqueue from ../../dist, and fanOut (concurrent callers) from harness/measure.mjs.
import { readdirSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { install } from './harness/install.mjs';

const USAGE = `Usage: npm run bench -- [suite...] [options]
  --only REGEX     rows to run
  --clients REGEX  clients to run (not saved)
  --quick          short rounds and small backlogs (saved apart from full runs)
  --time MS        length of a round
  --rounds N       number of rounds
  --cpu-prof       write a CPU profile of each client to bench/results (not saved)
  --report         write the results into the docs and README; runs only the suites that are named`;

const [string, boolean] = [{ type: 'string' }, { type: 'boolean' }];
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: string,
    clients: string,
    time: string,
    rounds: string,
    quick: boolean,
    report: boolean,
    help: boolean,
    'cpu-prof': boolean,
  },
});
const known = readdirSync(new URL('suites', import.meta.url)).map((file) => file.slice(0, -4));
const counts = [options.time, options.rounds].filter((value) => value !== undefined);
const valid =
  positionals.every((name) => known.includes(name)) &&
  counts.every((value) => /^[1-9]\d*$/.test(value));
if (options.help || !valid) {
  console.error(`${USAGE}\nSuites: ${known.join(', ')}`);
  process.exit(valid ? 0 : 2);
}

install();
const { runSuites } = await import('./harness/runner.mjs');
await runSuites(positionals.length > 0 || options.report ? positionals : known, options);
if (options.report) await (await import('./harness/report.mjs')).report(known, options);
