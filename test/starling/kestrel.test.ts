import fc from 'fast-check';
import { beforeEach, describe, expect, test } from 'vitest';
import type { StarlingServer } from 'hiqueue/starling';
import { open, until, useRedis } from '../support/redis';
import { dial, getsRead, serve, set, value, type Wire } from './support';

const redis = useRedis();
let wire: Wire;
let port: number;
let server: StarlingServer;
beforeEach(async () => {
  await redis.call('FLUSHALL');
  ({ wire, port, server } = await serve({ url: redis.url }));
});

const queued = async () => (await redis.call('LRANGE', 'q', 0, -1)).reverse();
const alone = () => until(async () => (await wire.stats()).curr_connections === 1);

describe.each(['q/t=20000', 'q/t=20000/open', 'q/peek/t=20000'])('get %s', (key) => {
  test('waits for an item from another program, holding back later replies', async () => {
    const reply = (await dial(port)).ask(`get ${key}\r\nget none\r\n`);
    await getsRead(wire, 1);
    await (await open(redis.url)).queue('q').put('late');
    expect(await reply).toBe(`${value(key, 'late')}END\r\n`);
  });

  test('gives up after its time', async () => {
    const began = performance.now();
    expect(await wire.ask(`get ${key.replace('20000', '100')}\r\n`)).toBe('END\r\n');
    expect(performance.now() - began).toBeGreaterThan(95);
    expect(await wire.ask(`${set('q', 'a')}get q/t=1000\r\n`)).toContain('\r\na\r\n');
  });

  test.each(['destroy', 'resetAndDestroy'])(
    'loses nothing when the client leaves by %s',
    async (leave) => {
      const items = Array.from({ length: 20 }, (_, n) => `item${n}`);
      for (const [round, item] of items.entries()) {
        const consumer = await dial(port);
        consumer.send(`get ${key}\r\nget q\r\n`);
        await getsRead(wire, 2 * round + 1);
        consumer.socket[leave]();
        await wire.ask(set('q', item));
        await alone();
        await until(async () => (await redis.call('RPOP', 'q')) === item);
      }
      expect(await queued()).toEqual([]);
    },
  );
});

test('waiting consumers share a burst, one item each', async () => {
  const consumers = await Promise.all(Array.from({ length: 100 }, () => dial(port)));
  const replies = Promise.all(consumers.map((consumer) => consumer.ask('get q/t=20000\r\n')));
  await getsRead(wire, 100);
  await wire.ask(Array.from({ length: 101 }, (_, n) => set('q', String(n))).join(''));
  expect(new Set(await replies).size).toBe(100);
  expect(await queued()).toEqual(['100']);
});

test('waits that time out as items arrive lose none and repeat none', async () => {
  const consumers = await Promise.all(Array.from({ length: 8 }, () => dial(port)));
  let seen = '';
  const count = () => seen.split('VALUE').length - 1;
  const consuming = consumers.map(async (consumer) => {
    while (count() < 300) {
      const reply = await consumer.ask('get q/t=1\r\n');
      seen += reply;
    }
  });
  for (let n = 0; n < 300; n++) await wire.ask(`${set('q', `#${n}`)}get idle/t=1\r\n`);
  await Promise.all(consuming);
  expect(new Set(seen.match(/#\d+/g)).size).toBe(300);
  expect(await queued()).toEqual([]);
});

test('consumers that abort and hang up at any point confirm every item exactly once', async () => {
  const total = 600;
  const moves = fc.sample(fc.constantFrom('close', 'close', 'close', 'abort', 'leave', 'rush'), {
    seed: 4,
    numRuns: 1000,
  });
  const confirmed: string[] = [];
  let turn = 0;
  const consume = async () => {
    let consumer = await dial(port);
    while (confirmed.length < total) {
      const move = moves[turn++ % moves.length];
      if (move === 'rush') consumer.send('get q/open/t=20\r\n');
      else {
        const item = /#\d+/.exec(await consumer.ask('get q/open/t=20\r\n'));
        if (move !== 'leave') expect(await consumer.ask(`get q/${move}\r\n`)).toBe('END\r\n');
        if (move === 'close' && item) confirmed.push(item[0]);
      }
      if (move !== 'leave' && move !== 'rush') continue;
      consumer.socket[turn % 2 ? 'destroy' : 'resetAndDestroy']();
      consumer = await dial(port);
    }
  };
  const consuming = Promise.all(Array.from({ length: 8 }, consume));
  for (let n = 0; n < total; n++) await wire.ask(set('q', `#${n}`));
  await consuming;
  expect(new Set(confirmed).size).toBe(total);
  const counts = await (await open(redis.url)).queue('q').counts();
  expect(counts).toEqual({ waiting: 0, active: 0, delayed: 0, dead: 0 });
});

describe('open items', () => {
  beforeEach(async () => void (await wire.ask(set('q', 'a', 5) + set('q', 'b') + set('q', 'c'))));

  test('/close confirms, and /close/open takes the next', async () => {
    const consumer = await dial(port);
    expect(await consumer.ask('get q/close/open\r\nget q/close/open\r\nget q/close\r\n')).toBe(
      `${value('q/close/open', 'a', 5)}${value('q/close/open', 'b')}END\r\n`,
    );
    consumer.socket.destroy();
    await alone();
    const counts = await (await open(redis.url)).queue('q').counts();
    expect(counts).toEqual({ waiting: 1, active: 0, delayed: 0, dead: 0 });
  });

  test('/abort returns the item to the head, however often', async () => {
    expect(await wire.ask('get q/open\r\nget q/abort\r\n'.repeat(20))).toBe(
      `${value('q/open', 'a', 5)}END\r\n`.repeat(20),
    );
  });

  test('a disconnect returns the item to the head', async () => {
    const consumer = await dial(port);
    await consumer.ask('get q/open\r\n');
    expect(await wire.ask('get q/peek\r\n')).toBe(value('q/peek', 'b'));
    consumer.socket.destroy();
    await until(async () => (await queued()).length === 3);
    expect(await wire.ask('get q\r\n')).toBe(value('q', 'a', 5));
  });

  test('a stopping server returns the item and ends waits', async () => {
    await wire.ask('get q/open\r\n');
    const waiter = await dial(port);
    waiter.send('get none/t=60000\r\n');
    await getsRead(wire, 2);
    await server.close();
    expect(await waiter.rest()).toBe('END\r\n');
    expect(await queued()).toEqual([expect.stringMatching(/a$/), 'b', 'c']);
  });

  test('large items are opened by many consumers at once, with no false miss', async () => {
    const item = 'x'.repeat(2 ** 20);
    await wire.ask(set('big', item).repeat(12));
    const consumers = await Promise.all(Array.from({ length: 12 }, () => dial(port)));
    const replies = await Promise.all(consumers.map((each) => each.ask('get big/open\r\n')));
    expect(replies.filter((reply) => reply === value('big/open', item)).length).toBe(12);
  });

  test('a second /open is refused, and the first stays open', async () => {
    await wire.ask('get q/open\r\n');
    expect(await wire.ask('get q/open\r\n')).toMatch(/^CLIENT_ERROR an item of this queue is open/);
    expect(await wire.ask('get q/abort\r\nget q\r\n')).toBe(`END\r\n${value('q', 'a', 5)}`);
  });

  test.each(['q/opne', 'q/t=', 'q/t=-1', 'q/peek/open', 'q/abort/close', '/open', 'q q/x'])(
    'get %s is refused and takes nothing',
    async (key) => {
      expect(await wire.ask(`get ${key}\r\n`)).toMatch(/^CLIENT_ERROR .*\r\n$/);
      expect(await queued()).toHaveLength(3);
    },
  );
});
