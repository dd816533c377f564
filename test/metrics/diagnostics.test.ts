import { AsyncLocalStorage } from 'node:async_hooks';
import { execFile } from 'node:child_process';
import { Channel, subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { open, uniqueName, until, useRedis } from '../support/redis';

const redis = useRedis();
const newQueue = async () => (await open(redis.url)).queue(uniqueName(), { codec: 'text' });
const total = (events, field) => events.reduce((sum, event) => sum + event[field], 0);

function record(name) {
  const events = [];
  const listener = (event) => events.push({ ...event });
  subscribe(name, listener);
  onTestFinished(() => void unsubscribe(name, listener));
  return events;
}

test('put and get events add up to the messages and bytes that moved', async () => {
  const queue = await newQueue();
  const [puts, gets] = [record('hiqueue:put'), record('hiqueue:get')];
  await Promise.all(Array.from({ length: 1000 }, () => queue.put('é1')));
  await queue.putMany(['abc', 'def']);
  await queue.getMany(500);
  await Promise.all(Array.from({ length: 600 }, () => queue.tryGet()));
  for (const events of [puts, gets]) {
    expect([total(events, 'count'), total(events, 'bytes')]).toEqual([1002, 3006]);
    expect(events.every((event) => event.queue === queue.name && event.duration >= 0)).toBe(true);
    expect(events.filter((event) => event.error)).toEqual([]);
  }
});

test('a get that waited is reported once, with the wait in its duration', async () => {
  const queue = await newQueue();
  const gets = record('hiqueue:get');
  const got = queue.get();
  await until(async () => (await redis.call('INFO', 'clients')).includes('blocked_clients:1'));
  await sleep(50);
  await redis.call('LPUSH', queue.name, 'late');
  await got;
  expect(gets).toMatchObject([{ queue: queue.name, count: 1, bytes: 4 }]);
  expect(gets[0].duration).toBeGreaterThan(45);
});

test('a failed command carries its error', async () => {
  const queue = await newQueue();
  await redis.call('SET', queue.name, 'not a list');
  const [puts, gets] = [record('hiqueue:put'), record('hiqueue:get')];
  await Promise.allSettled([queue.put('x'), queue.tryGet()]);
  expect(puts).toMatchObject([{ count: 1, error: { code: 'WRONG_TYPE' } }]);
  expect(gets).toMatchObject([{ count: 0, error: { code: 'WRONG_TYPE' } }]);
});

test('each call of a handler is traced, whether it is async or not', async () => {
  const queue = await newQueue();
  const [starts, ends, errors] = ['start', 'asyncEnd', 'error'].map((event) =>
    record(`tracing:hiqueue:handle:${event}`),
  );
  const error = new Error('not yet');
  const steps = [
    () => Promise.reject(error),
    () => {
      throw error;
    },
    () => 'done',
  ];
  const worker = queue.work((_, { attempt }) => steps[attempt - 1](), { backoff: 1 });
  worker.on('failed', () => {});
  await queue.put('x');
  await new Promise((done) => worker.on('completed', done));
  const calls = [1, 2, 3].map((attempt) => ({ queue: queue.name, attempt, count: 1 }));
  expect(starts).toMatchObject(calls);
  expect(ends).toMatchObject(calls);
  expect(errors).toMatchObject([
    { attempt: 1, error },
    { attempt: 2, error },
  ]);
});

test("a store that is bound to the channel reaches a batch's handler", async () => {
  const queue = await newQueue();
  const store = new AsyncLocalStorage();
  const { start } = tracingChannel('hiqueue:handle');
  start.bindStore(store);
  onTestFinished(() => void start.unbindStore(store));
  await queue.putMany(['a', 'b', 'c']);
  const seen = await new Promise((done) =>
    queue.workBatch(() => sleep(1).then(() => done(store.getStore())), { size: 3 }),
  );
  expect(seen).toMatchObject({ queue: queue.name, count: 3 });
});

test('nothing is published while nobody listens', async () => {
  const queue = await newQueue();
  const spies = ['publish', 'runStores'].map((method) => vi.spyOn(Channel.prototype, method));
  onTestFinished(() => void vi.restoreAllMocks());
  await queue.putMany(['a', 'b']);
  await queue.get();
  await new Promise((done) => queue.work(() => {}).on('completed', done));
  const channels = spies.flatMap((spy) => spy.mock.contexts.map(({ name }) => name));
  expect(channels.filter((name) => name.includes('hiqueue'))).toEqual([]);
});

test('the OpenTelemetry example records spans and metrics', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, [
    'examples/opentelemetry/main.mjs',
  ]);
  const lines = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const spans = lines.filter(({ span }) => span === 'handle mail');
  expect(spans.map(({ status, attributes }) => [status, attributes['hiqueue.attempt']])).toEqual([
    [0, 1],
    [2, 1],
    [0, 2],
  ]);
  const count = (name) =>
    total(
      lines.filter(({ metric }) => metric === name),
      'count',
    );
  expect(count('messaging.client.sent.messages')).toBe(3);
  expect(count('messaging.client.consumed.messages')).toBe(1);
  expect(count('messaging.process.duration')).toBe(3);
});
