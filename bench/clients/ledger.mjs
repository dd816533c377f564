// Ways to record a message in SQL, deliver it and mark it done. Each opens as
// { publish(text), subscribe(handler), unfinished(), close() }, and handles 256 messages at once.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const CONCURRENCY = 256;

const hiqueue = {
  async open({ url, key, databases }) {
    const { connect } = await import('../../dist/index.js');
    const { openLedger } = await import('../../dist/ledger/index.js');
    const client = await connect(url);
    const ledger = await openLedger(client, databases[key]);
    const topic = ledger.topic(key, { codec: 'text' });
    return {
      publish: (text) => topic.publish(text),
      subscribe: (handler) => topic.subscribe(handler, { concurrency: CONCURRENCY }),
      unfinished: async () => (await ledger.find({ state: 'pending', limit: 1 })).length > 0,
      close: () => ledger.close().then(() => client.close()),
    };
  },
};

/** Each gives `prepare(sql)`, whose result runs a prepared statement and gives its rows. */
const DRIVERS = {
  async SQLite(url) {
    const db = new (await import('better-sqlite3')).default(url.slice('sqlite:'.length));
    db.pragma('journal_mode = WAL');
    db.pragma('synchronous = FULL');
    return (sql) => {
      let statement;
      return async (...values) => {
        statement ??= db.prepare(sql);
        return statement.reader ? statement.all(values) : statement.run(values);
      };
    };
  },
  async MariaDB(uri, connectionLimit) {
    const pool = (await import('mysql2/promise')).createPool({ uri, connectionLimit });
    return (sql) =>
      async (...values) =>
        (await pool.execute(sql, values))[0];
  },
  async PostgreSQL(connectionString, max) {
    const pool = new (await import('pg')).Pool({ connectionString, max });
    return (sql) => {
      let n = 0;
      const [name, text] = [randomUUID(), sql.replaceAll('?', () => `$${++n}`)];
      return async (...values) => (await pool.query({ name, text, values })).rows;
    };
  },
};

const baseline = {
  pureJs: true,
  variants: ({ store }) =>
    store === 'SQLite' ? [{}] : [{ 'pool of 10': 10 }, { 'pool of 48': 48 }],
  async open({ url, key, databases, row, variant }) {
    const { Redis } = await import('ioredis');
    const prepare = await DRIVERS[row.store](databases[key], Object.values(variant)[0]);
    await prepare(
      `create table messages (id bigint primary key, topic varchar(200) not null, payload text not null,
       done smallint not null, created_at bigint not null)`,
    )();
    await prepare('create index undone on messages (done, created_at)')();
    const insert = prepare('insert into messages values (?, ?, ?, 0, ?)');
    const finish = prepare('update messages set done = 1 where id = ?');
    const undone = prepare('select id from messages where done = 0 limit 1');
    const [sender, listener] = [new Redis(url, { enableAutoPipelining: true }), new Redis(url)];
    let [last, open] = [0, 0];
    return {
      async publish(text) {
        const id = ++last;
        open++;
        await insert(id, key, text, Date.now());
        await sender.publish(key, `${id} ${text}`);
      },
      subscribe(handler) {
        listener.on('message', async (_, message) => {
          const space = message.indexOf(' ');
          handler(message.slice(space + 1));
          await finish(Number(message.slice(0, space)));
          open--;
        });
        return listener.subscribe(key);
      },
      unfinished: async () => open > 0 || (await undone()).length > 0,
    };
  },
};

const pgBoss = {
  pureJs: true,
  async open({ key, databases }) {
    const boss = new (await import('pg-boss')).default(databases[key]);
    await boss.start();
    await boss.createQueue(key);
    let closed = false;
    // Its own workers pause for at least 500 ms between fetches, which would set the pace.
    async function work(handler) {
      while (!closed) {
        const jobs = await boss.fetch(key, { batchSize: CONCURRENCY });
        for (const { data } of jobs) handler(data.text);
        if (jobs.length > 0)
          await boss.complete(
            key,
            jobs.map(({ id }) => id),
          );
        if (jobs.length < CONCURRENCY) await sleep(10);
      }
    }
    return {
      publish: (text) => boss.send(key, { text }),
      subscribe: (handler) => void work(handler),
      unfinished: async () => (await boss.getQueueSize(key, { before: 'completed' })) > 0,
      close: () => void (closed = true),
    };
  },
};

export const clients = { native: hiqueue, fallback: hiqueue, baseline, 'pg-boss': pgBoss };
