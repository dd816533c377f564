import type { Context } from './context';
import { Dispatch } from './dispatch';
import { Duty } from './duty';
import { prune } from './prune';
import { routeLateGroups } from './routing';
import { PAGE, keyOf, type Key, type State } from './sql/tables';

/** A publish in a transaction is looked for closely for this long, and by ordinary sweeps after. */
const WATCH = 60_000;
const MAX_WATCHED = 10_000;

/**
 * Schedules the ledger's background work. Each duty reads one page a run, from an index, and they
 * run side by side: a long backlog delays no retry, and a Redis outage delays no pruning.
 */
export class Sweeper {
  /** When each message that was published in a transaction, and is not yet sent, was recorded. */
  readonly #watched = new Map<string, number>();
  #lastJoin = -Infinity;
  readonly #send = this.#duty(
    () => this.#sendReady(),
    () => this.#watchPause(),
  );
  readonly #route = this.#duty(() => this.#routeLate());
  readonly #duties = [
    this.#send,
    this.#route,
    this.#duty(() => this.#chase('sent')),
    this.#duty(() => this.#chase('taken')),
    this.#duty(() => prune(this.context)),
  ];

  constructor(private readonly context: Context) {
    if (context.settings.sweep) for (const duty of this.#duties) duty.wake();
  }

  /** One whole sweep, now. */
  async sweep(): Promise<void> {
    while (await routeLateGroups(this.context));
    // Rows that fall due meanwhile are for the next sweep, so this one ends.
    const until = this.context.catalog.now();
    for (const state of ['ready', 'taken', 'sent'] as const) {
      for (let keys; (keys = await this.#due(state, until)).length > 0;) await this.#dispatch(keys);
    }
    while (await prune(this.context));
  }

  /** Hands a group what it is owed without waiting for the next sweep. */
  groupJoined(): void {
    this.#route.wake();
  }

  retryIn(delay: number): void {
    if (this.context.settings.sweep) this.#send.wake(delay + 1);
  }

  /** No driver reports a commit, so the row is polled for: often at first, then less and less. */
  watch(id: string): void {
    this.#lastJoin = performance.now();
    if (this.#watched.size < MAX_WATCHED) this.#watched.set(id, this.#lastJoin);
    this.#send.wake(1);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#duties.map((duty) => duty.stop()));
    // A process may commit and close at once.
    if (this.#watched.size > 0) await this.#sendReady().catch(this.context.warn);
  }

  /** `step` gives true if there is more to do at once. */
  #duty(step: () => Promise<boolean>, sooner = (): number => Infinity): Duty {
    return new Duty(async () => {
      const { settings, catalog, warn } = this.context;
      const interval = settings.sweep ? settings.sweepInterval : Infinity;
      try {
        await catalog.freshen(settings.sweepInterval / 2);
        return (await step()) ? 0 : Math.min(interval, sooner());
      } catch (error) {
        warn(error);
        return interval;
      }
    });
  }

  #watchPause(): number {
    const now = performance.now();
    for (const [id, since] of this.#watched) {
      if (now - since < WATCH) break;
      this.#watched.delete(id);
    }
    return this.#watched.size > 0 ? Math.max(2, (now - this.#lastJoin) / 8) : Infinity;
  }

  /** Gives true if it routed anything: there may be more, and there is something to send. */
  async #routeLate(): Promise<boolean> {
    const routed = await routeLateGroups(this.context);
    if (routed) this.#send.wake();
    return routed;
  }

  async #sendReady(): Promise<boolean> {
    const keys = await this.#due('ready');
    for (const { id } of keys) this.#watched.delete(id);
    await this.#dispatch(keys);
    return keys.length === PAGE;
  }

  async #chase(state: State): Promise<boolean> {
    const keys = await this.#due(state);
    await this.#dispatch(keys);
    return keys.length === PAGE;
  }

  #dispatch(keys: Key[]): Promise<void> {
    return new Dispatch(this.context).run(keys);
  }

  async #due(state: State, until = this.context.catalog.now()): Promise<Key[]> {
    const { db } = this.context;
    const rows = await db.read(
      db.build
        .selectFrom('hiqueue_messages')
        .select(['id', 'slot'])
        .where('state', '=', state)
        .where('due_at', '<=', until)
        .orderBy('due_at')
        .limit(PAGE),
    );
    return rows.map(keyOf);
  }
}
