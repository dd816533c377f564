import { type Command, Option } from 'commander';
import type { Delivery, Queue } from '../index';
import { withClient } from './connection';
import { encodingOption, LF, type LineOptions, messageLine } from './encoding';
import { ExitError, nothingThere, stopSignal } from './exit';
import { fitsLine } from './lines';
import { command, duration, examples, pushOption, type QueueOptions, wholeNumber } from './options';
import { note, write } from './output';
import { counted } from './printable';
import { Progress } from './progress';

interface GetOptions extends QueueOptions, LineOptions {
  count?: number;
  all?: boolean;
  follow?: boolean;
  wait?: boolean;
  timeout?: number;
  raw?: boolean;
}

/** Linux writes this much to a pipe whole or not at all, so a failed write has delivered nothing. */
const PIPE_BUF = 4096;
const BATCH_MESSAGES = 2000;
const BATCH_BYTES = 1 << 20;

export function getCommand(): Command {
  return command('get', 'take messages from a queue and print them, one a line')
    .argument('<queue>')
    .option('-n, --count <n>', 'take up to this many (default: 1)', wholeNumber(1))
    .addOption(
      new Option('-a, --all', 'take until the queue is empty').conflicts([
        'count',
        'follow',
        'wait',
      ]),
    )
    .option('-f, --follow', 'keep taking messages as they arrive')
    .option('-w, --wait', 'wait for messages when the queue is empty')
    .option('-t, --timeout <time>', 'wait, but give up after this long with no message', duration)
    .addOption(encodingOption())
    .addOption(
      new Option('--raw', "write one message's exact bytes, with no newline").conflicts([
        'count',
        'all',
        'follow',
        'encoding',
        'json',
      ]),
    )
    .addOption(pushOption())
    .addHelpText(
      'after',
      examples(
        'hiqueue get mail --timeout 5s',
        'hiqueue get mail --all > messages.txt',
        'hiqueue get frames --all --encoding base64 > frames.txt',
        'hiqueue get frames --raw > frame.png',
      ),
    )
    .action((name: string, options: GetOptions) =>
      withClient(options, (client) => get(client.queue(name, { push: options.push }), options)),
    );
}

async function get(queue: Queue<Buffer>, options: GetOptions): Promise<void> {
  const signal = stopSignal();
  const wanted = options.count ?? (options.all || options.follow ? Infinity : 1);
  const timeout = options.timeout ?? (options.follow || options.wait ? undefined : 0);
  const printer = new Printer(options, wanted === 1, signal);
  const progress = new Progress(wanted > 1 && !options.follow && !process.stdout.isTTY);
  const total = wanted > 1 ? Math.min(wanted, await queue.size()) : 1;
  let taken = 0;
  let batchSize = 1;

  try {
    while (taken < wanted) {
      const batch = await queue.reserveMany(Math.min(batchSize, wanted - taken), {
        timeout,
        signal,
      });
      if (batch.length === 0) break;
      await printer.deliver(batch);
      taken += batch.length;
      batchSize = nextBatchSize(batch);
      progress.update(taken, taken / total);
    }
  } finally {
    progress.end();
    await printer.settled();
  }

  if (taken < wanted && (await queue.isPaused()) && (await queue.counts()).waiting > 0) {
    throw new ExitError(`${queue.name} is paused; resume it to take its messages`);
  }
  if (taken === 0 && !options.all && !options.follow) {
    throw nothingThere(`${queue.name} is empty`);
  }
}

/** Batches grow while messages are small and plentiful, so that memory stays flat at any size. */
function nextBatchSize(batch: Delivery<Buffer>[]): number {
  const bytes = batch.reduce((sum, { value }) => sum + value.length + 1, 0);
  const fitting = Math.ceil((BATCH_BYTES * batch.length) / bytes);
  return Math.min(batch.length * 4, fitting, BATCH_MESSAGES);
}

/** Writes messages to standard output. What was written is acknowledged, and the rest released. */
class Printer {
  private settling: Promise<boolean[]> = Promise.resolve([]);
  private readonly exact: boolean;

  constructor(
    private readonly options: GetOptions,
    private readonly single: boolean,
    private readonly signal: AbortSignal,
  ) {
    this.exact = options.encoding === 'text' && !options.json && !process.stdout.isTTY;
  }

  /** Returns before the acknowledgements do, so that they travel with the next claim. */
  async deliver(batch: Delivery<Buffer>[]): Promise<void> {
    let written = 0;
    try {
      await this.settled();
      const lines = this.linesOf(batch);
      while (written < lines.length) {
        const end = endOfWrite(lines, written);
        await write(this.join(lines.slice(written, end)), this.signal);
        written = end;
      }
      if (written < batch.length) {
        throw new ExitError(
          'the next message is not one line of UTF-8 text, so it stays queued. ' +
            'Take it with --encoding base64, --json or --raw.',
        );
      }
    } finally {
      this.settling = Promise.all(
        batch.map((delivery, index) => (index < written ? delivery.ack() : delivery.release())),
      );
      this.settling.catch(() => {});
    }
  }

  async settled(): Promise<void> {
    const outcomes = await this.settling;
    this.settling = Promise.resolve([]);
    const lost = outcomes.filter((held) => !held).length;
    if (lost > 0) note(`the lease ran out, so ${counted(lost, 'message')} may be delivered again`);
  }

  /** Stops short at a message that would be read back as something else. */
  private linesOf(batch: Delivery<Buffer>[]): Buffer[] {
    if (!this.exact) return batch.map(({ value }) => Buffer.from(messageLine(value, this.options)));
    const lines = batch.map(({ value }) => value);
    const misfit = this.single ? -1 : lines.findIndex((line) => !fitsLine(line));
    return misfit < 0 ? lines : lines.slice(0, misfit);
  }

  private join(lines: Buffer[]): Buffer {
    if (!this.exact || this.options.raw) return Buffer.concat(lines);
    const joined = Buffer.allocUnsafe(lines.reduce((sum, line) => sum + line.length + 1, 0));
    let at = 0;
    for (const line of lines) {
      joined.set(line, at);
      at += line.length;
      joined[at++] = LF;
    }
    return joined;
  }
}

/** The index after the last line that fits in one atomic write. A longer line goes alone. */
function endOfWrite(lines: Buffer[], start: number): number {
  let end = start + 1;
  for (let size = lines[start].length + 1; end < lines.length; end++) {
    size += lines[end].length + 1;
    if (size > PIPE_BUF) break;
  }
  return end;
}
