import { describe, expect, test } from 'vitest';
import { open, uniqueName, until, useRedis } from '../support/redis';
import { asUser, numbered, record, sleep } from '../worker/setting';
import { listen, subscribers } from './setting';

const redis = useRedis();

describe('a topic', () => {
  test('is the channel of its name, with redis-cli at the other end', async () => {
    const { name, heard, topic } = await listen(redis.url);
    expect(await redis.call('PUBSUB', 'CHANNELS')).toEqual([name]);
    expect(await redis.call('PUBLISH', name, 'théirs')).toBe(1);
    expect(await topic.publish('ours')).toBe(1);
    await until(() => heard.length === 2);
    expect(heard).toEqual(['théirs', 'ours']);
  });

  test('resolves a publish to 0 when nobody listens', async () => {
    expect(await (await open(redis.url)).topic(uniqueName()).publish('a')).toBe(0);
  });

  test('delivers a flood whole and in order', async () => {
    const { heard, topic } = await listen(redis.url);
    await Promise.all(numbered(50_000).map((value) => topic.publish(value)));
    await until(() => heard.length === 50_000);
    expect(heard.join()).toBe(numbered(50_000).join());
  });

  test('carries any bytes, as they were when publish returned', async () => {
    const topic = (await open(redis.url)).topic(uniqueName());
    const heard: Buffer[] = [];
    await topic.subscribe((value) => heard.push(value));
    const every = Buffer.from(Array.from({ length: 256 }, (_, i) => i));
    const values = [every, Buffer.alloc(0), Buffer.alloc(5e6, every), Buffer.from('message')];
    for (const copy of values.map((value) => Buffer.from(value))) {
      void topic.publish(copy);
      copy.fill(0);
    }
    await until(() => heard.length === 4);
    expect(heard.map((value, i) => value.equals(values[i]))).toEqual([true, true, true, true]);
  });

  test("takes the queue's codecs, and reports what they cannot decode", async () => {
    const client = await open(redis.url);
    const name = uniqueName();
    const heard: unknown[] = [];
    const json = client.topic(name, { codec: 'json' });
    const size = client.topic(name, { codec: { encode: String, decode: ({ length }) => length } });
    const errors = record(await json.subscribe((value) => heard.push(value)), 'error');
    await redis.call('PUBLISH', name, '{oops');
    await until(() => errors.length > 0);
    await size.subscribe((value) => heard.push(value));
    await json.publish({ a: null });
    await until(() => heard.length === 2);
    expect(heard).toEqual([{ a: null }, 10]);
    expect(errors).toMatchObject([{ code: 'DECODE', bytes: Buffer.from('{oops') }]);
  });

  test('refuses bad arguments', async () => {
    const client = await open(redis.url);
    const topic = client.topic('a');
    const calls = [
      topic.publish(5 as never),
      topic.subscribe('handler' as never),
      topic.subscribe(undefined, { maxBacklogBytes: 0 }),
      client.subscribe({}),
      client.subscribe({ topics: 'news' as never }),
      client.subscribe({ patterns: [''] }),
    ];
    const codes = await Promise.all(calls.map((call) => call.catch((error) => error.code)));
    expect(codes).toEqual(calls.map(() => 'INVALID_ARGUMENT'));
    expect(() => client.topic('')).toThrow(/name/);
  });
});

describe('a subscription', () => {
  test('covers several topics and patterns, and says which topic it was', async () => {
    const client = await open(redis.url);
    const heard: string[] = [];
    const to = { topics: ['a', 'b', 'a'], patterns: ['news.*'] };
    await client.subscribe(to, (value, topic) => heard.push(`${topic}=${value}`));
    await Promise.all(
      ['b', 'c', 'news.é', 'a'].map((name, i) => client.topic(name).publish(`${i}`)),
    );
    await until(() => heard.length === 3);
    expect(heard).toEqual(['b=0', 'news.é=2', 'a=3']);
  });

  test("to a pattern does not hear the workers' signals", async () => {
    const client = await open(redis.url);
    const heard: string[] = [];
    await client.subscribe({ patterns: ['*'] }, (_, topic) => heard.push(topic));
    await client.jobs(uniqueName()).add('job', [], { delay: 1000 });
    await client.topic('real').publish('');
    await until(() => heard.length > 0);
    expect(heard).toEqual(['real']);
  });

  test('shares one connection with the others, which ends with the last', async () => {
    const { client, topic, heard, subscription } = await listen(redis.url);
    const others = await Promise.all(numbered(50).map((name) => client.topic(name).subscribe()));
    const twin: string[] = [];
    others.push((await topic.subscribe((value) => twin.push(value))) as never);
    expect(await subscribers(redis)).toBe(1);
    await subscription.unsubscribe();
    expect(await topic.publish('a')).toBe(1);
    await until(() => twin.length > 0);
    await Promise.all(others.map((each) => each.unsubscribe()));
    expect([await topic.publish('b'), heard, twin]).toEqual([0, [], ['a']]);
    expect(await subscribers(redis)).toBe(0);
  });

  test('that is made as another ends hears what follows, once', async () => {
    const { topic, subscription: first } = await listen(redis.url);
    let last = first;
    for (const round of numbered(30)) {
      const heard: string[] = [];
      void last.unsubscribe();
      last = await topic.subscribe((value) => heard.push(value));
      await Promise.all([topic.publish(round), topic.publish('end')]);
      await until(() => heard.includes('end'));
      expect(heard).toEqual([round, 'end']);
    }
  });

  test('waits for each call of its handler, and outlives its errors', async () => {
    const topic = (await open(redis.url)).topic(uniqueName(), { codec: 'text' });
    const steps: string[] = [];
    const subscription = await topic.subscribe((value) => {
      steps.push(value);
      if (value === 'throws') throw new Error(value);
      return value === 'rejects'
        ? Promise.reject(new Error(value))
        : sleep(20).then(() => steps.push('done'));
    });
    const errors = record(subscription, 'error');
    for (const value of ['slow', 'throws', 'rejects', 'last']) void topic.publish(value);
    await until(() => steps.length === 6);
    expect(steps).toEqual(['slow', 'done', 'throws', 'rejects', 'last', 'done']);
    expect(errors.map(({ message }) => message)).toEqual(['throws', 'rejects']);
  });

  test('can be iterated, and leaving the loop unsubscribes', async () => {
    const topic = (await open(redis.url)).topic(uniqueName(), { codec: 'text' });
    const subscription = await topic.subscribe();
    for (const value of 'abc') void topic.publish(value);
    const heard = [];
    for await (const value of subscription) if (heard.push(value) === 2) break;
    expect([heard, await topic.publish('d')]).toEqual([['a', 'b'], 0]);
  });

  test('gives topics through messages(), until the client closes', async () => {
    const client = await open(redis.url);
    const subscription = await client.subscribe({ patterns: ['m.*'] }, undefined, {
      codec: 'text',
    });
    await client.topic('m.1').publish('a');
    const heard = [];
    for await (const message of subscription.messages()) {
      heard.push(message);
      setTimeout(() => client.close(), 10);
    }
    expect(heard).toEqual([{ topic: 'm.1', value: 'a' }]);
    await expect(client.topic('m.1').publish('b')).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test('that the ACL forbids in part is refused whole, and the others go on', async () => {
    const url = await asUser(redis, '~*', 'resetchannels', '&topic-*', '+@all');
    const { client, topic, heard } = await listen(url);
    const refused = client.subscribe({ topics: ['topic-allowed', 'secret'] });
    await expect(refused).rejects.toMatchObject({ code: 'DENIED' });
    await until(async () => (await client.topic('topic-allowed').publish('')) === 0);
    await topic.publish('a');
    await until(() => heard.length === 1);
  });
});
