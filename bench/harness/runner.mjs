// Runs rows: a new Redis for each, a warm-up, then rounds in which the clients take turns.
import { availableParallelism, machine, totalmem, type } from 'node:os';
import Redis from 'ioredis';
import { startLocalRedis } from '../../dist/local/index.js';
import { Contestant } from './contestant.mjs';
import { peerVersions } from './install.mjs';
import { saveResult } from './results.mjs';
import { printRanking, printRow } from './tables.mjs';

// V8 compiles on other threads for this long, and they take a core from the client or from Redis.
const WARM_UP = 500;

function schedule(row, options) {
  const [time, rounds] = options.quick ? [60, 1] : row.goals ? [120, 11] : [100, 3];
  return {
    time: Number(options.time ?? time * (row.longer ?? 1)),
    rounds: row.once ? 1 : Number(options.rounds ?? rounds),
  };
}

async function describeMachine(redis) {
  const [, version] = /redis_version:(\S+)/.exec(await redis('INFO', 'server'));
  const memory = Math.round(totalmem() / 2 ** 30);
  const peers = Object.entries(peerVersions).map((entry) => entry.join(' '));
  return (
    `${availableParallelism()} ${machine()} cores, ${memory} GiB, ${type()}; ` +
    `Node ${process.versions.node}, Redis ${version}; ${peers.join(', ')}`
  );
}

async function runRow(suiteName, row, clients, options, defer) {
  const { quick = false, 'cpu-prof': profile } = options;
  const server = await startLocalRedis({ port: 0 });
  defer(() => server.stop());
  const control = new Redis(server.url);
  defer(() => control.disconnect());
  const own = (...args) => control.call(...args);
  const { url, pid } = server;
  const { redis = own, ...extra } =
    (await row.setup?.({ url, pid, redis: own, defer, quick })) ?? {};

  const { name, metrics = ['rate'], goals, fallbackGoals, referenceGoals } = row;
  const trial = { suiteName, row, metrics, shared: { url, quick, ...extra }, redis, profile };
  const contestants = clients.map(([name, client]) => new Contestant(name, client, trial));
  defer(() => Promise.all(contestants.map((contestant) => contestant.stop())));

  const { time, rounds } = schedule(row, options);
  for (const contestant of row.once || row.fresh ? [] : contestants) {
    await contestant.round({ time: Math.max(time, WARM_UP), warmup: true });
  }
  for (let round = 0; round < rounds; round++) {
    const order = round % 2 === 0 ? contestants : contestants.toReversed();
    for (const contestant of order) await contestant.round({ time, warmup: false });
  }
  return {
    ...{ name, metrics, goals, fallbackGoals, referenceGoals, time, rounds },
    machine: await describeMachine(own),
    clients: Object.fromEntries(contestants.map((each) => [each.name, each.result()])),
  };
}

export async function runSuites(names, options) {
  const [rowFilter, clientFilter] = [options.only, options.clients].map((x) =>
    RegExp(x ?? '', 'i'),
  );
  let ran = 0;
  for (const suiteName of names) {
    const { default: suite } = await import(`../suites/${suiteName}.mjs`);
    const results = [];
    for (const row of suite.rows.filter(({ name }) => rowFilter.test(name))) {
      const clients = Object.entries(suite.clients).filter(
        ([name, { reference }]) =>
          clientFilter.test(name) && (row.clients?.test(name) ?? !reference),
      );
      if (clients.length === 0) continue;
      const deferred = [];
      const started = performance.now();
      try {
        const result = await runRow(suiteName, row, clients, options, (fn) => deferred.push(fn));
        printRow(suiteName, result, performance.now() - started);
        results.push(result);
        if (Object.values(result.clients).some(({ error }) => error)) process.exitCode = 1;
        // A ratio means something only within one undisturbed run of all the clients.
        if (!options.clients && !options['cpu-prof']) saveResult(options.quick, suiteName, result);
      } finally {
        for (const undo of deferred.reverse()) await undo();
      }
    }
    if (results.length > 1) printRanking(suiteName, results);
    ran += results.length;
  }
  if (names.length > 0 && ran === 0) throw new Error('No row matches --only and --clients');
}
