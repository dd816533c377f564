import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { type Admin, createAdmin, type QueueSummary, type Rates, ratesBetween } from '../admin';
import { withClient } from './connection';
import { stopSignal, untilStopped } from './exit';
import { COUNT_HEADINGS, countCells, PATTERN_HELP } from './ls';
import { command, type CommonOptions, duration, wholeNumber } from './options';
import { write } from './output';
import { counted, grouped, jsonLine, printable } from './printable';
import { Screen } from './screen';
import { table } from './table';

interface TopOptions extends CommonOptions {
  interval: number;
  count?: number;
}

interface Row extends QueueSummary {
  /** Since the last sample, so null in a queue's first. */
  rates: Rates | null;
}

const SHORTEST_INTERVAL = 50;
/** A search for new queues walks every key, so it gets at most this share of the time. */
const SEARCH_SHARE = 0.05;
/** What the columns beside the name take on a screen, roughly. */
const NUMBERS_WIDTH = 68;

export function topCommand(): Command {
  return command('top', 'watch the depths and rates of the queues')
    .argument('[pattern]', PATTERN_HELP)
    .option('-i, --interval <time>', 'the time between samples', duration, 1000)
    .option('-n, --count <n>', 'print this many samples and end', wholeNumber(1))
    .action(top);
}

function top(match: string | undefined, options: TopOptions): Promise<void> {
  return withClient(options, async (client) => {
    const quit = new AbortController();
    const signal = AbortSignal.any([stopSignal(), quit.signal]);
    const live = process.stdout.isTTY && !options.json && options.count === undefined;
    const screen = live ? new Screen(() => quit.abort()) : undefined;
    const sampler = new Sampler(createAdmin(client), match);

    const watch = async (): Promise<void> => {
      for (let taken = 1; ; taken++) {
        const rows = await sampler.next();
        signal.throwIfAborted();
        if (screen)
          screen.show((width) => [heading(client.address, rows), '', ...lines(rows, width)]);
        else if (options.json) await write(jsonLine({ time: Date.now(), queues: rows }));
        else await write(`${lines(rows, Infinity).join('\n')}\n\n`);
        if (taken === options.count) return;
        await sleep(Math.max(options.interval, SHORTEST_INTERVAL), undefined, { signal });
      }
    };
    try {
      // A sample may be waiting out an outage, and quitting must not wait with it.
      await Promise.race([watch(), untilStopped(signal)]);
    } finally {
      screen?.close();
    }
  });
}

class Sampler {
  private last = new Map<string, QueueSummary>();
  private searchAt = 0;

  constructor(
    private readonly admin: Admin,
    private readonly match: string | undefined,
  ) {}

  /** Redis drops an empty list, so a queue that was seen once is followed by name from then on. */
  async next(): Promise<Row[]> {
    const names = new Set(this.last.keys());
    const started = performance.now();
    if (started >= this.searchAt) {
      for (const name of await this.admin.queues({ match: this.match })) names.add(name);
      this.searchAt = started + (performance.now() - started) / SEARCH_SHARE;
    }
    const queues = await this.admin.summaries([...names]);
    const rows = queues.map((queue): Row => {
      const before = this.last.get(queue.name);
      return { ...queue, rates: before ? ratesBetween(before, queue) : null };
    });
    this.last = new Map(queues.map((queue) => [queue.name, queue]));
    return rows.sort(
      (a, b) => b.waiting + b.active - (a.waiting + a.active) || b.workers - a.workers,
    );
  }
}

function heading(address: string, rows: Row[]): string {
  const waiting = rows.reduce((sum, row) => sum + row.waiting, 0);
  return `${printable(address)}  ${counted(rows.length, 'queue')}  ${grouped(waiting)} waiting  (q quits)`;
}

function lines(rows: Row[], width: number): string[] {
  const room = Math.max(width - NUMBERS_WIDTH, 12);
  const label = (row: Row): string => {
    const name = `${row.paused ? '‖ ' : ''}${printable(row.name)}`;
    // Related queues tend to differ at the end of their names.
    return name.length > room ? `${name.slice(0, 2)}…${name.slice(3 - room)}` : name;
  };
  return table(
    ['QUEUE', ...COUNT_HEADINGS, 'NET/s', 'DONE/s', 'FAIL/s'],
    rows.map((row) => [
      label(row),
      ...countCells(row),
      ...[row.rates?.growth, row.rates?.completed, row.rates?.failed].map((rate) => rate ?? '-'),
    ]),
  );
}
