import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { until } from '../support/redis';
import {
  collect,
  numbers,
  onStores,
  publishAll,
  range,
  sorted,
  STORES,
  untilSettled,
} from './support';

onStores(STORES, (site) => {
  test('messages are found by id, state, topic, queue, group and age', async () => {
    const ledger = await site.open({ attempts: 1 });
    const hasty = await site.open({ overdue: 1, sweep: false });
    await numbers(ledger).subscribe((n) => n > 0 && Promise.reject(new Error('no')), {
      group: 'g',
    });
    const [done, failed] = await publishAll(numbers(ledger), 2);
    await untilSettled(ledger);
    const overdue = await hasty.topic('other').publish('late');
    await sleep(20);
    const pending = await numbers(ledger, 'queue').publish(3);
    const ids = async (query) => (await ledger.find(query)).map(({ id }) => id);

    expect(await ids({})).toEqual([done, failed, overdue, pending]);
    expect(await ids({ id: ` ${failed.toUpperCase()}\r\n` })).toEqual([failed]);
    expect(await ids({ state: 'done' })).toEqual([done]);
    expect(await ids({ state: 'failed' })).toEqual([failed]);
    expect(await ids({ state: 'overdue' })).toEqual([overdue]);
    expect(await ids({ state: 'pending' })).toEqual([overdue, pending]);
    expect(await ids({ topic: 'numbers' })).toEqual([done, failed]);
    expect(await ids({ queue: 'numbers' })).toEqual([pending]);
    expect(await ids({ group: 'g', state: 'done' })).toEqual([done]);
    expect(await ids({ group: 'nobody' })).toEqual([]);
    expect(await ids({ olderThan: 15 })).toEqual(expect.arrayContaining([done, failed, overdue]));
    expect(await ids({ olderThan: 60_000 })).toEqual([]);
    expect(await ids({ newerThan: 60_000 })).toHaveLength(4);
    expect(await ids({ newerThan: 15 })).not.toContain(overdue);
    expect(String(await ledger.read(overdue))).toBe('late');
    expect(await ledger.read('0'.repeat(32))).toBeUndefined();
  });

  test('pages cover every entry once', async () => {
    const ledger = await site.open();
    for (const group of ['a', 'b']) await collect(numbers(ledger), { group });
    const ids = await publishAll(numbers(ledger), 10);
    const entries = [];
    for (let page; (page = await ledger.find({ limit: 3, after: entries.at(-1) })).length > 0;) {
      entries.push(...page);
    }
    expect(entries.map(({ id, group }) => id + group)).toEqual(
      ids.flatMap((id) => [`${id}a`, `${id}b`]),
    );
  });

  test('failed messages can be sent again, with all their attempts', async () => {
    const ledger = await site.open({ attempts: 1 });
    const admin = await site.open({ sweep: false, migrate: false });
    let broken = true;
    const seen = [];
    const handler = (n, { attempt }) =>
      broken ? Promise.reject(new Error('no')) : seen.push(n * attempt);
    await numbers(ledger).subscribe(handler, { concurrency: 100 });
    const ids = await publishAll(numbers(ledger), 600);
    await untilSettled(ledger);
    broken = false;
    expect(await admin.resend(ids[0])).toBe(1);
    expect(await admin.resend({ state: 'failed', topic: 'numbers' })).toBe(599);
    await untilSettled(ledger);
    expect(sorted(seen)).toEqual(range(600));
  });

  test('a done message is sent again only when asked for by its state', async () => {
    const ledger = await site.open();
    const seen = await collect(numbers(ledger));
    const id = await numbers(ledger).publish(1);
    await untilSettled(ledger);
    expect(await ledger.resend(id)).toBe(0);
    expect(await ledger.resend({ id, state: 'done' })).toBe(1);
    await untilSettled(ledger);
    expect(seen).toEqual([1, 1]);
  });

  test('a message that is still waiting is not doubled by a resend', async () => {
    const ledger = await site.open();
    const id = await numbers(ledger, 'queue').publish(1);
    await until(async () => (await site.backlog()).length > 0);
    await ledger.resend(id);
    expect(await site.backlog()).toEqual([1]);
  });
});
