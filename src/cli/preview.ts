import { isUtf8 } from 'node:buffer';
import type { Command } from 'commander';
import type { Admin, MessageState, Preview } from '../admin';
import { type Encoding, encodingOption, type LineOptions, messageText } from './encoding';
import { wholeNumber } from './options';
import { grouped } from './printable';

export interface RangeOptions extends LineOptions {
  count: number;
  offset: number;
}

const PAGE_MESSAGES = 100;

export function addRangeOptions(command: Command, count: number): Command {
  return command
    .option('-n, --count <n>', 'show up to this many', wholeNumber(1), count)
    .option('--offset <n>', 'skip this many first', wholeNumber(0), 0)
    .addOption(encodingOption());
}

/** Reads a range of messages a page at a time, so that no single read holds up Redis. */
export async function* pages(
  admin: Admin,
  queue: string,
  state: MessageState,
  { count, offset }: RangeOptions,
  maxBytes: number,
): AsyncGenerator<Preview[]> {
  for (let done = 0; done < count;) {
    const limit = Math.min(count - done, PAGE_MESSAGES);
    const page = await admin.messages(queue, state, { offset: offset + done, limit, maxBytes });
    if (page.length === 0) return;
    yield page;
    done += page.length;
  }
}

/** One printable line, which says so if the message was cut. */
export function previewText({ bytes, size }: Preview, encoding: Encoding): string {
  if (bytes.length === size) return messageText(bytes, encoding);
  // The cut may have split a character.
  const whole = [0, 1, 2, 3].map((drop) => bytes.subarray(0, bytes.length - drop)).find(isUtf8);
  return `${messageText(whole ?? bytes, encoding)}… (${grouped(size)} bytes)`;
}
