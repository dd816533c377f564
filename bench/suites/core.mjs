import { busyPoll } from '../clients/busy-poll.mjs';
import { clients } from '../clients/lists.mjs';
import { slowLink } from '../harness/servers.mjs';
import { handoff } from '../workloads/handoff.mjs';
import { getMany, putAndGet, putMany } from '../workloads/lists.mjs';
import { flatJson, sized } from '../workloads/messages.mjs';

const blockingToo = { blockingToo: true };
const batches = { callers: 4, batch: 256 };

export default {
  title: 'Queues',
  clients: { ...clients, 'busy-polling C': busyPoll },
  rows: [
    ...putAndGet(
      '1,000 callers',
      {
        callers: 1000,
        headline: '1,000 callers',
        metrics: ['rate', 'cpu'],
        goals: { rate: { floor: 4, aim: 6 } },
        fallbackGoals: { rate: { floor: 6, aim: 10 } },
      },
      blockingToo,
    ),
    ...putAndGet(
      '16 callers',
      { callers: 16, headline: '16 callers', goals: { rate: { floor: 2, aim: 2.5 } } },
      blockingToo,
    ),
    ...putAndGet(
      'one caller',
      {
        callers: 1,
        headline: 'one caller',
        clients: /./,
        referenceGoals: { rate: { aim: 0.9 } },
        metrics: ['rate', 'p50', 'p99', 'cpu'],
        goals: { rate: { floor: 1.4 }, p99: { floor: 1 }, cpu: { floor: 1 } },
      },
      blockingToo,
    ),
    ...putAndGet('64 KiB, 4 callers', {
      callers: 4,
      messages: sized(65_536),
      metrics: ['thread', 'rate', 'cpu'],
      goals: { thread: { floor: 3, aim: 5 }, rate: { floor: 0.9, aim: 1 } },
    }),
    ...putAndGet('1 KiB, 1,000 callers', { callers: 1000, messages: sized(1024) }),
    ...putAndGet('1 MiB, 4 callers', {
      callers: 4,
      messages: sized(2 ** 20),
      metrics: ['rate', 'thread'],
    }),
    ...putAndGet('text, 1,000 callers', { callers: 1000, codec: 'text' }),
    ...putAndGet('JSON, 1,000 callers', { callers: 1000, codec: 'json', messages: flatJson }),
    ...putAndGet('100 queues, 1,000 callers', { callers: 1000, queues: 100 }),
    putMany({ name: 'putMany of 256, 4 callers', ...batches }),
    getMany({ name: 'getMany of 256, 4 callers', ...batches }),
    handoff({
      name: 'put to a waiting get in another process',
      sender: (client, key) => client.queue(key).put,
      listen(client, key, onMessage) {
        const queue = client.queue(key);
        const receive = async () => {
          for (;;) onMessage(queue.waited(await queue.wait()));
        };
        receive().catch((error) => process.connected && Promise.reject(error));
      },
    }),
    ...putAndGet('event-loop delay, 1,000 callers', { callers: 1000, metrics: ['loop'] }),
    ...putAndGet('0.5 ms link, 1,000 callers', { callers: 1000, setup: slowLink(0.5) }),
    ...putAndGet('0.5 ms link, one caller', {
      callers: 1,
      oneVariant: true,
      setup: slowLink(0.5),
      metrics: ['p50', 'cpu'],
    }),
  ],
};
