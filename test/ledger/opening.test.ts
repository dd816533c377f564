import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { inspect, promisify } from 'node:util';
import { openLedger } from 'hiqueue/ledger';
import { expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json';
import { startProxy } from '../support/proxy';
import { collect, numbers, onStores, range, SERVERS, STORES, untilSettled } from './support';

const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

onStores(STORES, (site) => {
  test('processes that start together make one set of tables, with a version', async () => {
    const ledgers = await Promise.all(range(5).map(() => site.open()));
    const seen = await collect(numbers(ledgers[0], 'queue'));
    for (const [n, ledger] of ledgers.entries()) await numbers(ledger, 'queue').publish(n);
    await untilSettled(ledgers[0]);
    expect(seen.toSorted()).toEqual(range(5));
    const { run } = await site.connect();
    expect(await run('select version from hiqueue_schema')).toEqual([{ version: 1 }]);
  });

  test('a migration that died halfway is finished', async () => {
    await (await site.open()).close();
    const { run } = await site.connect();
    await run('drop table hiqueue_messages');
    await run('delete from hiqueue_schema');
    const ledger = await site.open();
    expect(await ledger.find({ id: await numbers(ledger).publish(1) })).toHaveLength(1);
  });

  test('tables of a later version are refused', async () => {
    await (await site.open()).close();
    await (await site.connect()).run("insert into hiqueue_schema values (2, 'x')");
    await expect(site.open()).rejects.toMatchObject({
      code: 'PROTOCOL',
      message: expect.stringContaining('version 2'),
    });
  });

  test('migrate: false makes no tables', async () => {
    const { run } = await site.connect();
    await expect(site.open({ migrate: false })).rejects.toThrow('holds no ledger');
    await expect(run('select * from hiqueue_schema')).rejects.toThrow();
  });

  test('a message over the limit, or one that the database refuses, fails alone', async () => {
    const ledger = await site.open();
    const { run } = await site.connect();
    await run(
      site.name === 'SQLite'
        ? "create trigger picky before insert on hiqueue_messages when new.size = 3 begin select raise(abort, 'picky'); end"
        : 'alter table hiqueue_messages add constraint picky check (size <> 3)',
    );
    const payloads = ['a', 'bad', 'b', Buffer.alloc(2 ** 26 + 1), 'c'];
    const results = await Promise.allSettled(
      payloads.map((each) => ledger.queue('q').publish(each)),
    );
    expect(results.map(({ reason }) => reason?.code)).toEqual([
      undefined,
      'REFUSED',
      undefined,
      'TOO_LARGE',
      undefined,
    ]);
    expect(await ledger.find()).toHaveLength(3);
  });
});

onStores(SERVERS, (site) => {
  test('a wrong password, a closed port and a malformed URL are told apart, and show no password', async () => {
    const { password, port } = new URL(site.url);
    const closed = await startProxy(site.store.port);
    closed.refuse();
    const urls = {
      AUTH: site.url.replace(password, `${password}x`),
      UNREACHABLE: site.url.replace(`:${port}/`, `:${closed.port}/`),
      INVALID_ARGUMENT: site.url.replace(password, `${password}/#`),
    };
    for (const [code, database] of Object.entries(urls)) {
      const error = await failure(site.open({ database }));
      expect(error.code).toBe(code);
      expect(inspect(error, { depth: 9 })).not.toContain(password);
    }
  });
});

onStores(['MariaDB'], (site) => {
  test('the largest payload fits in a packet, and names stay text without backslash escapes', async () => {
    const { run } = await site.connect();
    await run(
      "set global sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES'",
    );
    const ledger = await site.open();
    const name = "\\' or 1 = 1 -- ";
    const { message } = await failure(ledger.topic(name).publish(Buffer.alloc(2 ** 26)));
    const limit = Number(/takes (\d+)/.exec(message)[1]);
    await ledger.topic(name).publish(Buffer.alloc(limit));
    const seen = await collect(ledger.topic(name), { group: name });
    await untilSettled(ledger);
    expect(seen.map(({ length }) => length)).toEqual([limit]);
    expect(await ledger.find({ topic: name })).toMatchObject([{ name, group: name }]);
  });
});

onStores(['SQLite'], (site) => {
  test('bad arguments are refused by name, and leave nothing behind', async () => {
    const ledger = await site.open();
    const topic = numbers(ledger);
    const calls = [
      [() => openLedger(site.url), 'first argument'],
      [() => site.open({ database: 'ledger.db' }), 'sqlite:FILE'],
      [() => site.open({ database: 'sqlite:' }), 'sqlite:FILE'],
      [() => site.open({ database: {} }), 'pool'],
      [() => site.open({ overdue: '1m' }), 'overdue'],
      [() => site.open({ sweep: 'false' }), 'sweep'],
      [() => site.open({ retain: 5 }), 'retain'],
      [() => ledger.topic(''), 'name of a topic'],
      [() => ledger.queue('x'.repeat(201)), '200 bytes'],
      [() => ledger.topic('x', { codec: 'xml' }), 'codec'],
      [() => ledger.topic('x').publish({}), 'json'],
      [() => topic.subscribe(), 'handler'],
      [() => topic.subscribe(() => {}, { concurrency: 0 }), 'concurrency'],
      [() => topic.subscribe(() => {}, { concurrency: 2 ** 30 }), 'concurrency'],
      [() => topic.subscribe(() => {}, { lease: 1 }), 'lease'],
      [() => topic.subscribe(() => {}, { group: 'a\0' }), 'name of a group'],
      [() => ledger.queue('x').subscribe(() => {}, { group: 'g' }), 'group'],
      [() => ledger.find({ state: 'lost' }), 'state'],
      [() => ledger.find({ id: '12' }), '32 hexadecimal'],
      [() => ledger.find({ limit: 10_001 }), 'limit'],
      [() => ledger.close({ timeout: -1 }), 'timeout'],
      [() => ledger.resend({}), 'needs an id or a filter'],
      [() => ledger.resend({ state: 'failed', topics: 'x' }), 'topics'],
    ];
    for (const [call, text] of calls) {
      await expect(async () => call(), String(call)).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        message: expect.stringContaining(text),
      });
    }
    expect([await ledger.find(), await ledger.groups()]).toEqual([[], []]);
  });

  test('a URL is read as people type it, and migrate: false makes no file', async () => {
    const file = site.url.slice('sqlite:'.length);
    await expect(site.open({ migrate: false })).rejects.toMatchObject({ code: 'UNREACHABLE' });
    expect(existsSync(file)).toBe(false);
    const id = await numbers(await site.open()).publish(1);
    for (const database of [`\ufeffSQLite:${file}\r\n`, `sqlite://${file}`]) {
      expect(await (await site.open({ database })).find()).toMatchObject([{ id }]);
    }
  });

  test('SQLite is the default, and a missing driver gets a message that says what to install', async () => {
    const dir = await mkdtemp(join(tmpdir(), 'hiqueue-test-'));
    onTestFinished(() => rm(dir, { recursive: true }));
    await cp('dist', join(dir, 'dist'), { recursive: true });
    await cp('package.json', join(dir, 'package.json'));
    await mkdir(join(dir, 'node_modules'));
    const install = (name) =>
      symlink(resolve('node_modules', name), join(dir, 'node_modules', name));
    await Promise.all(Object.keys(manifest.dependencies).map(install));
    const script = `
      const client = await (await import('hiqueue')).connect('${site.redis.url}', { engine: 'js' });
      const { openLedger } = await import('hiqueue/ledger');
      for (const url of process.argv.slice(1)) {
        await openLedger(client, url || undefined).then((ledger) => ledger.close(), (error) => console.log(error.message));
      }
      await client.close();`;
    const attempt = async (...urls) => {
      const args = ['--input-type=module', '-e', script, ...urls];
      return (await promisify(execFile)(process.execPath, args, { cwd: dir, env: {} })).stdout;
    };
    const at = `//127.0.0.1:${site.redis.port}/x`;
    expect((await attempt('', `mysql:${at}`, `postgres:${at}`)).match(/npm install \S+/g)).toEqual([
      'npm install better-sqlite3@12',
      'npm install mysql2',
      'npm install pg',
    ]);
    await install('better-sqlite3');
    expect(await attempt('')).toBe('');
    expect(existsSync(join(dir, 'ledger.db'))).toBe(true);
  });
});
