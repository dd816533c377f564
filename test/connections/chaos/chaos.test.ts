/**
 * Traffic under faults, with every message accounted for. The seed fixes the faults, their order
 * and their lengths; how they fall among the calls is up to the machine.
 */
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { open, until } from '../../support/redis';
import { STAGES, type Dice, type Stage } from './stages';
import { CONSUMERS, deliver, produce, type Run } from './traffic';

/** For each stage. Unset, a run has each fault once, and only one kind of failover. */
const SECONDS = Number(process.env.CHAOS_SECONDS ?? 0);
const SEED = Number(process.env.CHAOS_SEED ?? (SECONDS > 0 ? randomInt(1, 2 ** 31 - 1) : 2027));

/** Short enough that faults outlast them. */
const LIMITS = { connectTimeout: 1000, replyTimeout: 600, holdTimeout: 1000 };

/** The Park-Miller generator. */
function seeded(state: number): Dice {
  return (bound) => (state = (state * 48_271) % 2_147_483_647) % bound;
}

const isFailover = (fault: string) => fault.startsWith('failover');

function* schedule(stage: Stage, dice: Dice) {
  const end = performance.now() + SECONDS * 1000;
  const all = Object.keys(stage.faults);
  const failovers = all.filter(isFailover);
  const chosen = failovers[dice(3)];
  const left = all.filter((fault) => !isFailover(fault) || fault === chosen);
  while (left.length > 0) yield left.splice(dice(left.length), 1)[0];
  while (performance.now() < end) yield all[dice(all.length)];
}

test.each(Object.keys(STAGES))(
  `every message is accounted for on %s, with CHAOS_SEED=${SEED}`,
  { timeout: (SECONDS + 120) * 1000 },
  async (kind) => {
    const stage: Stage = await STAGES[kind]();
    const run: Run = {
      dice: seeded(SEED + 1),
      connect: () => open(stage.url, { ...LIMITS, ...stage.options }),
      failingOver: false,
      producing: true,
    };
    onTestFinished(() => void (run.producing = false));
    const producer = await run.connect();
    const flows = [];
    for (const [name, start] of Object.entries(CONSUMERS)) {
      const queue = producer.queue(name, { codec: 'text' });
      const consumers = await start(run, name);
      flows.push({ queue, ...consumers, produced: produce(run, queue, consumers.accounts) });
    }

    const dice = seeded(SEED);
    const faults: string[] = [];
    for (const fault of schedule(stage, dice)) {
      faults.push(fault);
      run.failingOver = isFailover(fault);
      await sleep(100 + dice(200));
      await stage.faults[fault](dice, flows[dice(flows.length)].queue.name);
      // A failover is over once the clients have noticed it.
      if (run.failingOver) await sleep(LIMITS.replyTimeout * 2);
    }
    run.failingOver = false;

    // A consumer that a fault had stalled for good would leave its queue unemptied.
    await sleep(LIMITS.holdTimeout);
    run.producing = false;
    const report = {};
    const breaches: string[] = [];
    for (const { queue, accounts, produced, stop } of flows) {
      await produced;
      await until(async () => {
        const counts = await queue.counts().catch(() => undefined);
        return counts && counts.waiting + counts.active + counts.delayed === 0;
      }, 40_000);
      await stop();
      for (const text of await queue.getMany(1000, { timeout: 0 })) deliver(accounts, text, false);
      const audit = accounts.audit();
      report[queue.name] = audit.totals;
      breaches.push(...audit.breaches.map((breach) => `${queue.name}: ${breach}`));
      expect(audit.totals.stored).toBeGreaterThan(20);
    }
    if (SECONDS > 0) {
      console.log(`${kind}, seed ${SEED}, ${faults.length} faults`);
      console.table(report);
    }
    expect(breaches, `After ${faults.join(', ')}`).toEqual([]);
  },
);
