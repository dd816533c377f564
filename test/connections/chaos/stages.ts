/** The servers that a chaos run is staged on, and the faults that each can suffer. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectOptions } from 'hiqueue';
import { startCluster } from '../../support/cluster';
import { startProxy } from '../../support/proxy';
import { startRedis, until, type TestRedis } from '../../support/redis';
import { startSentinel } from '../../support/sentinel';

/** A whole number from 0 up to `bound`, from the run's seed. */
export type Dice = (bound: number) => number;

export interface Stage {
  url: string;
  options: ConnectOptions;
  /** Each ends with the servers whole again. One named "failover…" can undo recent pops and acks. */
  faults: Record<string, (dice: Dice, key: string) => Promise<unknown>>;
}

/** A killed process loses nothing that it has written, so the file need not be synced. */
const LOGGED = { appendOnly: true, args: ['--appendfsync', 'no'] };
/** Without this, a failover can lose puts that have resolved. */
const REPLICATED = { durability: { replicas: 1, timeout: 500 } };

const killClients = (redis: TestRedis) => redis.call('CLIENT', 'KILL', 'TYPE', 'normal');

async function standalone(): Promise<Stage> {
  const redis = await startRedis(LOGGED);
  const proxy = await startProxy(redis.port);
  const during = async (ms: number, fault: () => unknown) => {
    await fault();
    await sleep(ms);
    await proxy.restore();
  };
  const direction = (dice: Dice) => (['requests', 'replies'] as const)[dice(2)];
  const faults: Stage['faults'] = {
    cut: async () => proxy.cut(),
    'cut mid-stream': async (dice) => {
      for (let i = 0; i < 8; i++) await proxy.cutAfter(dice(3000), direction(dice));
    },
    silence: (dice) => during(dice(600), () => proxy.silence()),
    'one-way silence': (dice) => during(dice(600), () => proxy.silence(direction(dice))),
    delay: (dice) => during(300, () => proxy.delay(dice(80), direction(dice))),
    refusal: (dice) => during(dice(1500), () => proxy.close()),
    restart: () => redis.restart(),
    kill: (dice) => during(dice(500), () => redis.kill()).then(() => redis.start()),
    freeze: (dice) => during(dice(1500), () => redis.freeze()).then(() => redis.thaw()),
  };
  return { url: proxy.url, options: {}, faults };
}

async function sentinel(): Promise<Stage> {
  const group = await startSentinel({ downAfter: 2000 });
  const replace = async (fault: (master: TestRedis) => unknown) => {
    const old = await group.master();
    await fault(old);
    await group.replaced(old);
    old.thaw();
    await old.start();
    await group.synced();
  };
  const faults: Stage['faults'] = {
    'kill clients': async () => killClients(await group.master()),
    'restart Sentinel': () => group.sentinels[0].restart(),
    'failover by order': () => replace(() => group.failover()),
    'failover by kill': () => replace((master) => master.kill()),
    'failover by freeze': () => replace((master) => master.freeze()),
  };
  return { url: group.url, options: REPLICATED, faults };
}

async function cluster(): Promise<Stage> {
  const group = await startCluster({ replicas: true, nodeTimeout: 2000 });
  const replace = async (key: string, fault: (master) => unknown) => {
    const old = await group.owner(key);
    const next = await group.replicaOf(old);
    await fault(old);
    await until(async () => (await next.call('ROLE'))[0] === 'master', 25_000);
    old.thaw();
    await old.start();
    await next.replicated();
    await group.settled();
  };
  const faults: Stage['faults'] = {
    'kill clients': async (_, key) => killClients(await group.owner(key)),
    reshard: async (dice, key) => {
      const { to, moveKeys, finish } = await group.beginMove(key);
      await moveKeys(1);
      await sleep(dice(300));
      await finish();
      await to.replicated();
      await group.settled();
    },
    // Redis holds writes until the replica has caught up, so this one undoes nothing.
    'swap by order': (_, key) => replace(key, (master) => group.failover(master)),
    'failover by kill': (_, key) => replace(key, (master) => master.kill()),
    'failover by freeze': (_, key) => replace(key, (master) => master.freeze()),
  };
  return { url: group.url, options: REPLICATED, faults };
}

export const STAGES = { standalone, sentinel, cluster };
