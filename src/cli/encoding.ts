import { isUtf8 } from 'node:buffer';
import type { Option } from 'commander';
import { choiceOption } from './options';
import { jsonLine, printable } from './printable';

/** How a message is written as one line. */
export type Encoding = 'text' | 'base64' | 'hex';

export interface LineOptions {
  encoding: Encoding;
  json?: boolean;
}

export const LF = 0x0a;
export const CR = 0x0d;

/** An empty message in base64 or hex. A blank line could not be told from a stray one. */
const EMPTY = '=';

export function encodingOption(): Option {
  return choiceOption(
    '-e, --encoding <name>',
    'how a message is written as a line; base64 and hex are safe for binary',
    ['text', 'base64', 'hex'],
  );
}

/** NUL is valid UTF-8, but it marks binary data and UTF-16. */
export function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !bytes.includes(0);
}

/** Undefined if `text` is malformed. `Buffer.from` alone skips what it does not understand. */
export function decodeBinary(text: string, encoding: 'base64' | 'hex'): Buffer | undefined {
  const trimmed = text.trim();
  if (trimmed === EMPTY) return Buffer.alloc(0);
  const bytes = Buffer.from(trimmed, encoding);
  const intact =
    encoding === 'hex'
      ? bytes.length * 2 === trimmed.length
      : bytes.toString('base64').replace(/={1,2}$/, '') === trimmed.replace(/={1,2}$/, '');
  return intact ? bytes : undefined;
}

/** A message as a JSON field that is named for its encoding. */
function messageField(bytes: Buffer, encoding: Encoding): Record<string, string> {
  if (encoding !== 'text') return { [encoding]: bytes.toString(encoding) };
  return isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') };
}

/** A message as one printable line. */
export function messageText(bytes: Buffer, encoding: Encoding): string {
  return encoding === 'text' ? printable(bytes) : bytes.toString(encoding) || EMPTY;
}

/** `details` go beside the message in JSON. */
export function messageLine(bytes: Buffer, options: LineOptions, details?: object): string {
  return options.json
    ? jsonLine({ ...details, ...messageField(bytes, options.encoding) })
    : `${messageText(bytes, options.encoding)}\n`;
}
