import { MessageChannel } from 'node:worker_threads';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  BLOB_BYTES,
  bulk,
  damagedStream,
  noise,
  parse,
  readers,
  split,
  splits,
  validStream,
} from './replies';

const seed = Number(process.env.SEED ?? 20_270_104);
const PARSERS = ['js', 'native'] as const;

describe('on any split', () => {
  test('both parsers give each valid reply as soon as its last byte comes', () => {
    const property = fc.property(validStream, splits, ({ bytes, values, sizes }, how) => {
      const chunks = split(bytes, how);
      let [end, fed] = [0, 0];
      const ends = sizes.map((size) => (end += size));
      const steps = chunks.map((chunk) => {
        fed += chunk.length;
        const count = ends.filter((each) => each <= fed).length;
        return { count, state: ends.includes(fed) ? 'idle' : 'mid' };
      });
      for (const name of PARSERS) {
        expect(parse(name, chunks), name).toEqual({ values, steps, state: 'idle' });
      }
    });
    fc.assert(property, { seed, numRuns: 600 });
  });

  test.each([
    ['a damaged stream', damagedStream, 1000],
    ['noise', noise, 5000],
  ])('the parsers agree on %s, chunk by chunk', (_, stream, numRuns) => {
    const outcomes = new Set();
    const property = fc.property(stream, splits, (bytes, how) => {
      const chunks = split(bytes, how);
      const result = parse('native', chunks);
      expect(parse('js', chunks)).toEqual(result);
      for (const name of PARSERS) {
        const { values, state } = parse(name, [bytes]);
        expect([values, state], name).toEqual([result.values, result.state]);
      }
      outcomes.add(result.state);
    });
    fc.assert(property, { seed, numRuns });
    expect(outcomes).toEqual(new Set(['idle', 'mid', 'malformed']));
  });
});

describe.each(PARSERS)('the %s parser', (name) => {
  const stateAfter = (text: string) => parse(name, [Buffer.from(text, 'latin1')]).state;

  test.each([
    ...['?', '\r', '\0', 'HTTP/1.1 400\r\n', '\x15\x03\x03'],
    ...['_\r\n', ',1.5\r\n', '#t\r\n', '%0\r\n', '~0\r\n', '>1\r\n', '(1\r\n', '=5\r\ntxt:a\r\n'],
    ...[':\r\n', ':-\r\n', ':-0\r\n', ':01\r\n', ':+1\r\n', ':1.0\r\n', ': 1\r\n'],
    ...[':9223372036854775808\r\n', ':-9223372036854775809\r\n'],
    ...['$\r\n', '$-2\r\n', '$01\r\n', '*-2\r\n', '$1\r\nabc', '$1\r\na\n\r'],
    ...['+a\nb\r\n', '-a\rb\r\n', '$9223372036854775807\r\n', '*9223372036854775807\r\n'],
  ])('refuses %j, after the reply before it and for good', (text) => {
    const chunks = [`:7\r\n${text}`, '+OK\r\n'].map((chunk) => Buffer.from(chunk, 'latin1'));
    const failed = { count: 1, state: 'malformed' };
    expect(parse(name, chunks)).toMatchObject({ values: [7], steps: [failed, failed] });
  });

  test.each([
    ['string', 'mid', 512 * 1024 * 1024, (size) => `$${size}\r\n`],
    ['array', 'mid', 16 * 1024 * 1024, (count) => `*${count}\r\n`],
    ['line', 'idle', 64 * 1024, (size) => `+${'a'.repeat(size)}\r\n`],
    ['unfinished line', 'mid', 64 * 1024, (size) => `+${'a'.repeat(size)}\r`],
    ['unfinished number', 'mid', 64 * 1024, (size) => `$${'1'.repeat(size)}\r`],
    ['nesting', 'idle', 8, (depth) => `${'*1\r\n'.repeat(depth)}:1\r\n`],
  ])('takes the largest %s, and refuses one more', (_, state, limit, make) => {
    expect(stateAfter(make(limit))).toBe(state);
    expect(stateAfter(make(limit + 1))).toBe('malformed');
  });

  test('refuses a reply of short strings once it passes 1 GiB', { timeout: 120_000 }, () => {
    const reader = readers[name](() => expect.unreachable());
    const chunk = Buffer.concat(Array(16).fill(bulk(Buffer.alloc(BLOB_BYTES - 1))));
    reader.feed(Buffer.from('*1000000\r\n'), 10);
    let fed = 0;
    while (fed < 2 ** 31 && reader.feed(chunk, chunk.length)) fed += chunk.length;
    expect(Math.abs(fed - 2 ** 30)).toBeLessThan(chunk.length);
  });

  function buffersOf(messages: Buffer[]) {
    const buffers: Buffer[] = [];
    const reader = readers[name]((replies) => buffers.push(replies.buffer(0)));
    for (const chunk of messages.map(bulk)) {
      reader.feed(chunk, chunk.length);
      chunk.fill(0);
    }
    return buffers;
  }

  test('never changes a Buffer that it has handed out', () => {
    const messages = Array.from({ length: 300 }, (_, i) => Buffer.alloc(i * 71, `${i},`));
    const buffers = buffersOf(messages);
    expect(messages.filter((message, i) => !message.equals(buffers[i]))).toEqual([]);
  });

  test("keeps a message when its neighbour's memory is transferred to a thread", () => {
    const buffers = buffersOf(['one', 'two', 'three'].map((text) => Buffer.from(text)));
    const { port1 } = new MessageChannel();
    try {
      port1.postMessage(buffers[1], [buffers[1].buffer]);
    } catch (error) {
      expect(error.name).toBe('DataCloneError'); // Node 20 copies instead.
    }
    port1.close();
    expect(buffers.map(String)).toEqual(['one', 'two', 'three']);
  });

  /** The least CPU time of a few runs, which a busy machine hardly changes. */
  function cost(bytes: Buffer, chunkSize: number) {
    const runs = Array.from({ length: 3 }, () => {
      let replies = 0;
      const reader = readers[name](() => replies++);
      const before = process.cpuUsage();
      for (let at = 0; at < bytes.length; at += chunkSize) {
        reader.feed(bytes.subarray(at), Math.min(chunkSize, bytes.length - at));
      }
      const { user, system } = process.cpuUsage(before);
      expect([replies > 0, reader.midReply]).toEqual([true, false]);
      return user + system;
    });
    return Math.min(...runs);
  }

  const array = (count: number, element: string | Buffer) =>
    Buffer.concat([Buffer.from(`*${count}\r\n`), Buffer.alloc(count * element.length, element)]);

  test.each([
    ['a line', 1, 64_000, (size) => Buffer.from(`+${'a'.repeat(size)}\r\n`)],
    ['a short string', 1, 16_000, (size) => bulk(Buffer.alloc(size, '\r\n'))],
    ['a long string', 1, 200_000, (size) => bulk(Buffer.alloc(size, '\r\n'))],
    ['an array', 1, 20_000, (count) => array(count, '$1\r\na\r\n')],
    ['100 MB in one string', 65_536, 100e6, (size) => bulk(Buffer.alloc(size, '\r\n'))],
    ['100 MB in one array', 65_536, 100_000, (count) => array(count, bulk(Buffer.alloc(991)))],
    ['a million replies', 2 ** 22, 1e6, (count) => Buffer.alloc(count * 4, ':1\r\n')],
  ])('takes linear time over %s, in chunks of %d', (_, chunkSize, size, make) => {
    // Ten times the input costs a quadratic parser a hundred times as much. The constant, in
    // microseconds, covers fresh pages of memory, which only the larger run has to ask for.
    const large = cost(make(size), chunkSize);
    expect(large).toBeLessThan(30 * cost(make(size / 10), chunkSize) + 200_000);
  });
});
