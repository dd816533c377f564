import { setTimeout as sleep } from 'node:timers/promises';
import { PermanentError } from 'hiqueue';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/redis';
import { numbers, onStores, STORES } from './support';

const untilState = (ledger, state) => until(async () => (await ledger.find({ state })).length > 0);

/** Publishes one message, and gives its runs as they start. Each lasts until it is settled. */
async function holdRuns(ledger) {
  const runs = [];
  const hold = () => new Promise((resolve, reject) => runs.push({ resolve, reject }));
  await numbers(ledger).subscribe(hold, { concurrency: 5 });
  await numbers(ledger).publish(1);
  await until(() => runs.length > 0);
  return runs;
}

/** Sweeps once the message is due, in a ledger whose `overdue` is 20 ms. */
async function sweepWhenDue(ledger) {
  await sleep(60);
  await ledger.sweep();
}

/** Holds a message's run until the sweep has sent it again, and gives both runs. */
async function holdTwoCopies(ledger) {
  const runs = await holdRuns(ledger);
  await sweepWhenDue(ledger);
  await sweepWhenDue(ledger);
  await until(() => runs.length === 2);
  return runs;
}

onStores(STORES, (site) => {
  test('a message that is done while a sweep gives it up is not reported as failed', async () => {
    const ledger = await site.open({ overdue: 20, attempts: 1, sweep: false });
    const [run] = await holdRuns(ledger);
    await sweepWhenDue(ledger);
    const sql = await site.connect();
    const claim = async () =>
      String((await sql.run('select claim from hiqueue_messages'))[0].claim);
    const earlier = await claim();

    // The sweep claims the row, and then waits for Redis to say where the message is.
    await site.redis.call('CLIENT', 'PAUSE', 10_000, 'WRITE');
    onTestFinished(() => site.redis.call('CLIENT', 'UNPAUSE'));
    const sweep = sweepWhenDue(ledger);
    await until(async () => (await claim()) !== earlier);
    await sleep(50);
    run.resolve();
    await untilState(ledger, 'done');
    await site.redis.call('CLIENT', 'UNPAUSE');
    await sweep;

    expect(ledger.heard.failed).toEqual([]);
    expect(ledger.heard.overdue.map(({ action }) => action)).toEqual(['running']);
    expect(await ledger.find()).toMatchObject([{ state: 'done' }]);
  });

  test('a run that fails after another copy has succeeded is not reported', async () => {
    const ledger = await site.open({ overdue: 20, sweep: false });
    const runs = await holdTwoCopies(ledger);
    runs[1].resolve();
    await untilState(ledger, 'done');
    runs[0].reject(new PermanentError('late'));
    await ledger.close();
    expect(ledger.heard.failed).toEqual([]);
  });

  test('a run that fails after a sweep has given it up is reported once', async () => {
    const ledger = await site.open({ overdue: 20, attempts: 1, sweep: false });
    const [run] = await holdRuns(ledger);
    await sweepWhenDue(ledger);
    await sweepWhenDue(ledger);
    run.reject(new Error('late'));
    await ledger.close();
    expect(ledger.heard.failed).toMatchObject([{ error: expect.stringContaining('not done') }]);
  });

  test('two copies that both fail for good are reported once', async () => {
    const ledger = await site.open({ overdue: 20, sweep: false });
    const runs = await holdTwoCopies(ledger);
    runs[0].reject(new PermanentError('first'));
    await untilState(ledger, 'failed');
    runs[1].reject(new PermanentError('second'));
    await ledger.close();
    expect(ledger.heard.failed).toMatchObject([{ error: expect.stringContaining('first') }]);
  });
});
