import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { Kysely, MysqlDialect, PostgresDialect, SqliteDialect } from 'kysely';
import { createPool } from 'mysql2';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/redis';
import {
  collect,
  EAGER,
  numbers,
  onStores,
  SERVERS,
  sorted,
  STORES,
  untilSettled,
} from './support';

/** No ordinary sweep comes in time to help. */
const UNSWEPT = { sweepInterval: 600_000 };

/** A pool of the user's own, closed by the Kysely that is made on it. */
function ownPool({ name, url }) {
  const [pool, Dialect] = {
    SQLite: () => [new Sqlite(url.slice('sqlite:'.length)), SqliteDialect],
    MariaDB: () => [createPool(url), MysqlDialect],
    PostgreSQL: () => [new pg.Pool({ connectionString: url }), PostgresDialect],
  }[name]();
  onTestFinished(() => void (pool.end ? pool.end() : pool.close()));
  return { pool, kysely: new Kysely({ dialect: new Dialect({ pool, database: pool }) }) };
}

onStores(STORES, (site) => {
  test.each([
    ['between sweeps', UNSWEPT],
    ['by a process that does not sweep', { sweep: false }],
  ])('a publish is sent after the commit and not before, %s', async (_, options) => {
    const ledger = await site.open(options);
    const groups = [
      await collect(numbers(ledger), { group: 'a' }),
      await collect(numbers(ledger), { group: 'b' }),
    ];
    const { handle, run } = await site.connect();
    await run('begin');
    const id = await numbers(ledger).publish(1, { transaction: handle });
    await sleep(100);
    expect(groups).toEqual([[], []]);
    await run('commit');
    await until(() => groups.every((seen) => seen.length > 0), 3000);
    await untilSettled(ledger);
    expect(groups).toEqual([[1], [1]]);
    expect(await ledger.find({ id })).toMatchObject([{ sends: 1 }, { sends: 1 }]);
  });

  test('a publish is never sent after a rollback, whole or to a savepoint', async () => {
    const ledger = await site.open(EAGER);
    const seen = await collect(numbers(ledger));
    const { handle, run } = await site.connect();
    const publish = (n) => numbers(ledger).publish(n, { transaction: handle });
    await run('begin');
    await publish(1);
    await run('rollback');
    await run('begin');
    await publish(2);
    await run('savepoint s');
    await publish(3);
    await run('rollback to savepoint s');
    await run('commit');
    await untilSettled(ledger);
    await sleep(EAGER.overdue + 50);
    expect(seen).toEqual([2]);
    expect(await ledger.find()).toHaveLength(1);
  });

  test('another process sends what a publisher committed after it had closed', async () => {
    const [ledger, publisher] = [await site.open(), await site.open(UNSWEPT)];
    const seen = await collect(numbers(ledger, 'queue'));
    const { handle, run } = await site.connect();
    await run('begin');
    await numbers(publisher, 'queue').publish(1, { transaction: handle });
    await publisher.close();
    await run('commit');
    await untilSettled(ledger);
    expect(seen).toEqual([1]);
  });

  test("the ledger can share the user's pool and Kysely transactions, and leaves the pool open", async () => {
    const { pool, kysely } = ownPool(site);
    const ledger = await site.open({ database: pool });
    const seen = await collect(numbers(ledger));
    const inTransaction = (n, end) =>
      kysely.transaction().execute(async (transaction) => {
        await numbers(ledger).publish(n, { transaction });
        await sleep(60);
        end();
      });
    await expect(inTransaction(1, () => expect.fail('undone'))).rejects.toThrow('undone');
    await inTransaction(2, () => {});
    await numbers(ledger).publish(3);
    await untilSettled(ledger);
    await ledger.close();
    expect(sorted(seen)).toEqual([2, 3]);
    expect(await kysely.selectFrom('hiqueue_messages').select('slot').execute()).toHaveLength(2);
  });

  test('a pool, or a misspelt option, is not taken for a transaction', async () => {
    const ledger = await site.open();
    const { pool, kysely } = ownPool(site);
    for (const options of [
      { transaction: pool },
      { transaction: kysely },
      { transaction: null },
      { trx: pool },
    ]) {
      await expect(async () => numbers(ledger).publish(1, options)).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
      });
    }
    expect(await ledger.find()).toEqual([]);
  });
});

onStores(SERVERS, (site) => {
  test('an open transaction holds up nothing, and a group that joins meanwhile gets its message', async () => {
    const ledger = await site.open({ ...EAGER, retention: 1500 });
    const first = await collect(numbers(ledger), { group: 'first' });
    const { handle, run } = await site.connect();
    await numbers(ledger).publish(0);
    await run('begin');
    await numbers(ledger).publish(1, { transaction: handle });
    await numbers(ledger).publish(2);
    const second = await collect(numbers(ledger), { group: 'second' });
    await until(async () => (await ledger.find()).length === 0);
    expect([sorted(first), sorted(second)]).toEqual([
      [0, 2],
      [0, 2],
    ]);
    await run('commit');
    await until(() => first.includes(1) && second.includes(1));
    expect(ledger.heard.warnings).toEqual([]);
  });
});

onStores(['SQLite'], (site) => {
  test("a publish works inside better-sqlite3's transaction function, and a bad one undoes it", async () => {
    const ledger = await site.open();
    const seen = await collect(numbers(ledger));
    const { handle } = await site.connect();
    const publishEach = handle.transaction((values) => {
      for (const value of values) void numbers(ledger).publish(value, { transaction: handle });
    });
    expect(() => publishEach([1, undefined])).toThrow('JSON');
    publishEach([2, 3]);
    await untilSettled(ledger);
    expect(sorted(seen)).toEqual([2, 3]);
  });

  test("a publish outside the user's transaction survives its rollback on a shared handle", async () => {
    const { handle, run } = await site.connect();
    const ledger = await site.open({ database: handle });
    await run('begin');
    const publishing = numbers(ledger).publish(1);
    await sleep(30);
    await run('rollback');
    expect(await ledger.find({ id: await publishing })).toHaveLength(1);
  });
});
