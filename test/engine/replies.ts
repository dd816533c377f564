// Reply streams for the property tests, and what each parser makes of one.
import fc from 'fast-check';
import { nativeReader } from '../../dist/engine/native.js';
import { Parser } from '../../dist/engine/parser.js';
import { addon, valuesOf } from './wires';

export const BLOB_BYTES = 16 * 1024;

const latin1 = (text: string) => Buffer.from(text, 'latin1');
const join = (...parts: (string | Buffer)[]) =>
  Buffer.concat(parts.map((part) => (typeof part === 'string' ? latin1(part) : part)));

export const bulk = (bytes: Buffer) => join(`$${bytes.length}\r\n`, bytes, '\r\n');

const syntax = fc.constantFrom(...'\r\n$*:+-0129\0\xff_,#%~>=(!|');
const soup = fc.array(syntax, { maxLength: 24 }).map((characters) => latin1(characters.join('')));
const line = fc.string({ unit: 'grapheme' }).map((text) => text.replace(/[\r\n]/g, ' '));
const long = fc
  .tuple(
    fc.oneof(
      fc.integer({ min: BLOB_BYTES - 12, max: BLOB_BYTES + 4 }),
      fc.integer({ min: 1000, max: 5 * BLOB_BYTES }),
    ),
    soup,
  )
  .map(([size, pattern]) => Buffer.alloc(size, join(pattern, String(size))));
const integer = fc.oneof(
  fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  fc.integer().map(BigInt),
  fc.nat(20).map(BigInt),
  fc.constantFrom(999_999_999n, 1_000_000_000n, 2n ** 31n, 2n ** 32n, -(2n ** 31n) - 1n),
);
const string = fc
  .oneof({ weight: 3, arbitrary: soup }, fc.uint8Array().map(Buffer.from), long)
  .map((bytes) => ({ bytes: bulk(bytes), value: { bulk: bytes.toString('latin1') } }));

/** A reply's bytes, and its value as `valuesOf` gives it. */
const { reply } = fc.letrec((tie) => ({
  reply: fc.oneof(
    { maxDepth: 4, depthSize: 'medium' },
    { weight: 4, arbitrary: string },
    fc.constantFrom('$-1\r\n', '*-1\r\n').map((text) => ({ bytes: latin1(text), value: null })),
    integer.map((value) => ({ bytes: latin1(`:${value}\r\n`), value: Number(value) })),
    line.map((value) => ({ bytes: Buffer.from(`+${value}\r\n`), value })),
    line.map((error) => ({ bytes: Buffer.from(`-${error}\r\n`), value: { error } })),
    {
      weight: 3,
      arbitrary: fc.array(tie('reply'), { maxLength: 4 }).map((elements) => ({
        bytes: join(`*${elements.length}\r\n`, ...elements.map(({ bytes }) => bytes)),
        value: elements.map(({ value }) => value),
      })),
    },
  ),
}));

export const validStream = fc.array(reply, { minLength: 1, maxLength: 8 }).map((replies) => ({
  bytes: join(...replies.map(({ bytes }) => bytes)),
  values: replies.map(({ value }) => value),
  sizes: replies.map(({ bytes }) => bytes.length),
}));

/** An offset near a line's end, where the syntax is. A uniform one would land inside a long string. */
function nearSyntax(bytes: Buffer, [roughly, by]: number[]) {
  const lineEnd = bytes.indexOf('\r\n', roughly % (bytes.length + 1));
  return Math.max(0, Math.min(bytes.length, Math.max(lineEnd, 0) + by));
}

const place = fc.tuple(fc.nat(), fc.integer({ min: -8, max: 6 }));
const patch = fc.oneof(syntax.map(latin1), soup, fc.constant(Buffer.alloc(0)));

export const damagedStream = fc
  .tuple(validStream, fc.array(fc.tuple(place, fc.nat(3), patch), { minLength: 1, maxLength: 3 }))
  .map(([{ bytes }, edits]) =>
    edits.reduce((edited, [where, removed, added]) => {
      const at = nearSyntax(edited, where);
      return join(edited.subarray(0, at), added, edited.subarray(at + removed));
    }, bytes),
  );

export const noise = fc
  .array(fc.oneof(syntax, fc.constantFrom('\r\n', '-1', '*1\r\n', '$1\r\n', '+')), {
    maxLength: 12,
  })
  .map((parts) => latin1(parts.join('')));

export const splits = fc.record({
  cuts: fc.array(place, { maxLength: 12 }),
  longest: fc.constantFrom(1, 3, 1000, BLOB_BYTES, BLOB_BYTES + 1, Infinity),
});

export function split(bytes: Buffer, { cuts, longest }) {
  const ends = [...cuts.map((cut) => nearSyntax(bytes, cut)), bytes.length].sort((a, b) => a - b);
  const most = Math.max(longest, bytes.length >> 9);
  const chunks: Buffer[] = [];
  let at = 0;
  for (const end of ends) {
    for (; at < end; at += chunks.at(-1)!.length) {
      chunks.push(bytes.subarray(at, Math.min(end, at + most)));
    }
  }
  return chunks;
}

export const readers = {
  js: (onReplies) => new Parser(onReplies),
  native: (onReplies) => nativeReader(addon, { onReplies }),
};

/** The replies, and for each chunk how many had come by then and where that left the parser. */
export function parse(name: keyof typeof readers, chunks: Buffer[]) {
  const values: unknown[] = [];
  const reader = readers[name]((replies) => values.push(...valuesOf(replies)));
  const steps = chunks.map((chunk) => {
    // As with a socket's buffer, other bytes follow the chunk, and all are overwritten afterwards.
    const buffer = join(chunk, '\n\r\n');
    const good = reader.feed(buffer, chunk.length);
    buffer.fill('!');
    return { count: values.length, state: good ? (reader.midReply ? 'mid' : 'idle') : 'malformed' };
  });
  return { values, steps, state: steps.at(-1)?.state ?? 'idle' };
}
