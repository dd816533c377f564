// The publishes of one turn travel together, and each still has an outcome of its own.
import { once } from 'node:events';
import net from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { open, startRedis, until, useRedis } from '../support/redis';
import { numbered, sleep } from '../worker/setting';
import { listen } from './setting';

const redis = useRedis();

const outcomes = (calls: Promise<number>[]) =>
  Promise.all(calls.map((call) => call.catch((error) => error.code)));

/** Stands before Redis, waits for three publishes, and answers each with the next of `replies`. */
async function scripted(replies: string[]) {
  const seen: string[] = [];
  let answered = 0;
  const server = net.createServer((socket) => {
    const backend = net.connect(redis.port, '127.0.0.1');
    backend.pipe(socket).on('error', () => {});
    socket.on('close', () => backend.destroy());
    socket.on('data', (chunk) => {
      const publishes = [...String(chunk).matchAll(/PUBLISH\r\n(?:.*\r\n){3}(.*)\r\n/g)];
      if (publishes.length === 0) backend.write(chunk);
      seen.push(...publishes.map(([, message]) => message));
      while (seen.length >= 3 && answered < seen.length) {
        const reply = replies[answered++];
        if (reply === undefined) socket.end();
        else socket.write(`${reply}\r\n`);
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const client = await open(`redis://127.0.0.1:${server.address().port}`);
  const publish = (texts = 'abc') =>
    outcomes([...texts].map((text) => client.topic('t').publish(text)));
  return { seen, publish };
}

test.each([
  ['those put off at the end are sent again', [':1', '-BUSY', '-BUSY', ':2', ':3'], [1, 2, 3]],
  ['one that a later one has passed is not', ['-BUSY', ':2', ':3'], ['NOT_SENT', 2, 3]],
  ['a refusal concerns its own call', ['-NOPERM', ':2', '-ERR no'], ['DENIED', 2, 'REFUSED']],
  ['also behind one put off', [':1', '-BUSY', '-NOPERM'], [1, 'NOT_SENT', 'DENIED']],
  ['a cut leaves only the unanswered in doubt', [':1'], [1, 'OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN']],
])('%s', async (_, replies, expected) => {
  const { seen, publish } = await scripted(replies);
  expect(await publish()).toEqual(expected);
  expect(seen.join('')).toBe(replies.length > 3 ? 'abcbc' : 'abc');
});

test('a burst that was put off is not sent behind a part of the next', async () => {
  const { seen, publish } = await scripted(['-BUSY', ':2', '-BUSY', ':3']);
  const first = publish('a');
  await until(() => seen.length === 1);
  expect(await Promise.all([first, publish('bc')])).toEqual([['NOT_SENT'], [2, 3]]);
  expect(seen.join('')).toBe('abcc');
});

test('a busy server is waited out, in order', async () => {
  const server = await startRedis({ args: ['--lua-time-limit', '10'] });
  const { topic, heard } = await listen(server.url);
  const script = server.call('EVAL', 'while true do end', 0).catch(() => {});
  await until(() => server.call('PING').then(() => false, Boolean));
  const calls = outcomes(numbered(200).map((text) => topic.publish(text)));
  await sleep(100);
  await server.call('SCRIPT', 'KILL');
  await script;
  expect(await calls).toEqual(Array(200).fill(1));
  await until(() => heard.length === 200);
  expect(heard).toEqual(numbered(200));
});

test('a message that cannot be written spoils no other', async () => {
  const { topic, heard } = await listen(redis.url);
  const calls = ['\ud800', 'a', '\ud800', 'b'].map((text) => topic.publish(text));
  expect(await outcomes(calls)).toEqual(['INVALID_ARGUMENT', 1, 'INVALID_ARGUMENT', 1]);
  await until(() => heard.length === 2);
  expect(heard).toEqual(['a', 'b']);
});

test('close sends what was published just before it', async () => {
  const { name, heard } = await listen(redis.url);
  const client = await open(redis.url);
  const published = client.topic(name).publish('last');
  await client.close();
  expect(await published).toBe(1);
  await until(() => heard.includes('last'));
});

test('topics whose names are alike in length or in bytes stay apart', async () => {
  const client = await open(redis.url);
  const topics = ['ab', 'ac', 'Ã©', 'é', 'ab'];
  const heard: string[] = [];
  await client.subscribe({ topics }, (_, topic) => heard.push(topic));
  await Promise.all(topics.map((name) => client.topic(name).publish('')));
  await until(() => heard.length === topics.length);
  expect(heard).toEqual(topics);
});
