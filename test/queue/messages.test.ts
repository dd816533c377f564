import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { open, uniqueName, useRedis } from '../support/redis';
import { HIGH, numbered, textQueue, untilBlocked } from './setting';

const redis = useRedis();

async function bytesQueue() {
  return (await open(redis.url)).queue(uniqueName());
}

describe('bytes', () => {
  test.each([
    ['empty', Buffer.alloc(0)],
    ['NUL', Buffer.from('\0a\0')],
    ['CRLF', Buffer.from('\r\n$-1\r\n*1\r\n$4\r\nPING\r\n')],
    ['invalid UTF-8', Buffer.from([0xff, 0xc0, 0x80, 0xed, 0xa0, 0x80])],
    ['every byte', Buffer.from(numbered(256).map(Number))],
  ])('%s survives', async (_, bytes) => {
    const queue = await bytesQueue();
    await queue.put(bytes);
    expect(await redis.call('LINDEX', queue.name, 0)).toBe(bytes.toString('latin1'));
    expect(await queue.peek()).toEqual(bytes);
    expect(await queue.get()).toEqual(bytes);
    const waiting = queue.get();
    await untilBlocked(redis);
    await redis.call('LPUSH', queue.name, bytes);
    expect(await waiting).toEqual(bytes);
  });

  test('sizes around every power of two survive, in order', async () => {
    const queue = await bytesQueue();
    const sizes = numbered(22).flatMap((bits) => [-1, 0, 1].map((step) => 2 ** +bits + step));
    const sent = sizes.map((size) => randomBytes(size));
    await Promise.all(sent.map((bytes) => queue.put(bytes)));
    const got = await Promise.all(sent.map(() => queue.get()));
    expect(sizes.filter((_, i) => !got[i].equals(sent[i]))).toEqual([]);
  });

  test('100 MB survives, between two small messages', async () => {
    const queue = await bytesQueue();
    const big = Buffer.alloc(100 * 2 ** 20, randomBytes(65_537));
    await Promise.all([queue.put('before'), queue.put(big), queue.put('after')]);
    const [before, got, after] = await queue.getMany(3);
    expect([String(before), got.equals(big), String(after)]).toEqual(['before', true, 'after']);
  }, 90_000);

  test('a put takes a string, or just the part of its memory that a view shows', async () => {
    const queue = await bytesQueue();
    const shared = new Uint8Array(new SharedArrayBuffer(2)).fill(120);
    await queue.putMany(['é🐉', new Uint8Array([97, 98, 99, 100]).subarray(1, 3), shared]);
    expect((await queue.getMany(3)).map(String)).toEqual(['é🐉', 'bc', 'xx']);
  });

  test.each([8, 40_000, 3_000_000])('a put has copied its %i bytes on return', async (size) => {
    const queue = await bytesQueue();
    const scratch = Buffer.alloc(size);
    const puts = [queue.put(scratch.fill(1)), queue.putMany([scratch.fill(2)])];
    puts.push(queue.put(scratch.fill(3)));
    scratch.fill(9);
    await Promise.all(puts);
    const got = await queue.getMany(3);
    expect(got.map((each, i) => each.equals(Buffer.alloc(size, i + 1)))).toEqual([
      true,
      true,
      true,
    ]);
  });

  test('putMany copies each value of a generator as it comes', async () => {
    const queue = await bytesQueue();
    const scratch = Buffer.alloc(2);
    function* values() {
      for (const letter of 'abc') yield scratch.fill(letter);
    }
    await queue.putMany(values());
    expect((await queue.getMany(3)).map(String)).toEqual(['aa', 'bb', 'cc']);
  });

  test('a Buffer that was handed out never changes, and is apart from the others', async () => {
    const queue = await bytesQueue();
    const kept: [Buffer, Buffer][] = [];
    for (let round = 0; round < 100; round++) {
      const sent = [1, 64, 64, 3000, 20_000, 70_000].map((size) => randomBytes(size));
      await queue.putMany(sent);
      (await queue.getMany(sent.length)).forEach((got, i) => {
        if ((round + i) % 2) kept.push([got, sent[i]]);
        else got.fill(0);
      });
    }
    expect(kept).toHaveLength(300);
    expect(kept.filter(([got, sent]) => !got.equals(sent))).toHaveLength(0);
  });
});

describe('codecs', () => {
  test('text is stored as UTF-8', async () => {
    const { queue, name } = await textQueue(redis.url);
    const texts = ['', '\ufeffbom', '\ufffd', 'a\0\r\n', '🐉'];
    for (const count of [4, 5, 49, 50, 8192, 8193, 50_000]) texts.push('é'.repeat(count));
    await Promise.all(texts.map((text) => queue.put(text)));
    const stored: string[] = await redis.call('LRANGE', name, 0, -1);
    expect(stored.reverse().map((each) => Buffer.from(each, 'latin1').toString())).toEqual(texts);
    expect(await queue.getMany(100)).toEqual(texts);
  });

  test('JSON keeps null and the other falsy values apart from nothing', async () => {
    const queue = (await open(redis.url)).queue(uniqueName(), { codec: 'json' });
    const values = [null, 0, '', false, [], { to: ['é', '\ud800'], n: 1.5 }];
    await queue.putMany(values);
    expect(await redis.call('LINDEX', queue.name, -1)).toBe('null');
    expect(await queue.peek()).toBeNull();
    for (const value of [...values, undefined]) expect(await queue.tryGet()).toEqual(value);
  });

  test('JSON from another program may have a BOM and CRLF', async () => {
    const queue = (await open(redis.url)).queue(uniqueName(), { codec: 'json' });
    await redis.call('LPUSH', queue.name, Buffer.from('\ufeff{\r\n"a": 1}\r\n'));
    expect([await queue.peek(), await queue.get()]).toEqual([{ a: 1 }, { a: 1 }]);
  });

  test('a custom codec keeps its `this`, and may reuse one buffer', async () => {
    const codec = {
      scratch: Buffer.alloc(2),
      encode(value: number) {
        this.scratch.writeUInt16BE(value);
        return this.scratch;
      },
      decode: (bytes: Buffer) => bytes.readUInt16BE(),
    };
    const queue = (await open(redis.url)).queue(uniqueName(), { codec });
    await Promise.all([queue.put(3), queue.putMany([4, 5]), queue.putMany([1, 2], HIGH)]);
    expect(await redis.call('LINDEX', queue.name, 0)).toBe('\0\x05');
    expect(await queue.getMany(9)).toEqual([1, 2, 3, 4, 5]);
  });

  test('a codec that ends its own get harms no other', async () => {
    const { client, queue, name } = await textQueue(redis.url);
    const stop = new AbortController();
    const decode = (bytes: Buffer) => (stop.abort(), String(bytes));
    const aborting = client.queue(name, { codec: { encode: String, decode } });
    const gets = Promise.allSettled([aborting.get({ signal: stop.signal }), queue.get()]);
    await untilBlocked(redis);
    await queue.put('a');
    expect(await gets).toMatchObject([{ status: 'rejected' }, { value: 'a' }]);
  });
});

describe('a message that cannot be decoded', () => {
  test.each([
    ['text', Buffer.from([0x61, 0xff]), /UTF-8/],
    ['json', Buffer.from([0x22, 0xff, 0x22]), /UTF-8/],
    ['json', Buffer.from('{oops'), /JSON/],
    [{ encode: String, decode: () => BigInt('x') }, Buffer.from('x'), /BigInt/],
  ] as const)('gives DECODE with its bytes (%#)', async (codec, bytes, cause) => {
    const queue = (await open(redis.url)).queue<unknown>(uniqueName(), { codec });
    await redis.call('LPUSH', queue.name, bytes);
    const error = { code: 'DECODE', bytes, message: expect.stringMatching(cause) };
    await expect(queue.peek()).rejects.toMatchObject(error);
    await expect(queue.get()).rejects.toMatchObject(error);
    expect(await queue.size()).toBe(0);
  });

  test('fails one get alone', async () => {
    const queue = (await open(redis.url)).queue(uniqueName(), { codec: 'json' });
    await redis.call('LPUSH', queue.name, '1', 'x', '3');
    const results = await Promise.allSettled([queue.get(), queue.get(), queue.get()]);
    expect(results).toMatchObject([{ value: 1 }, { reason: { code: 'DECODE' } }, { value: 3 }]);
  });

  test('ends a getMany, and costs it none of the others', async () => {
    const queue = (await open(redis.url)).queue(uniqueName(), { codec: 'json' });
    await redis.call('LPUSH', queue.name, '1', '2', 'x', '4', '5');
    expect(await queue.getMany(10)).toEqual([1, 2]);
    await expect(queue.getMany(10)).rejects.toMatchObject({ bytes: Buffer.from('x') });
    expect(await queue.getMany(10)).toEqual([4, 5]);
  });
});
