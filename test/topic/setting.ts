import type { ConnectOptions } from 'hiqueue';
import { open, type TestRedis, uniqueName } from '../support/redis';
import { record } from '../worker/setting';

/** A client that has subscribed to a fresh text topic. */
export async function listen(url: string, options?: ConnectOptions) {
  const client = await open(url, options);
  const name = uniqueName('topic');
  const topic = client.topic(name, { codec: 'text' });
  const heard: string[] = [];
  const subscription = await topic.subscribe((value) => heard.push(value));
  return { client, name, topic, heard, subscription, gaps: record(subscription, 'gap') };
}

/** How many connections have subscribed to something. */
export async function subscribers(redis: TestRedis) {
  return (await redis.call('CLIENT', 'LIST')).match(/flags=P/g)?.length ?? 0;
}
