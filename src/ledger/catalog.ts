import { tolerate } from './sql/migrate';
import type { Database } from './sql/database';

/** The names of a channel's groups: entry n is slot n + 1, and null once that group is removed. */
export type Groups = readonly (string | null)[];

export const DEFAULT_GROUP = 'default';
const OF_A_QUEUE: Groups = [DEFAULT_GROUP];

/**
 * A cached view of the groups and of the database's clock. A stale view is safe: each message
 * records how many groups it was routed to, and the sweep makes up the difference.
 */
export class Catalog {
  maxPayload = 0;
  #topics = new Map<string, (string | null)[]>();
  /** Grows with every group that is added or removed. */
  #revision = 0;
  #offset = 0;
  #readAt = -Infinity;
  #refreshing?: Promise<void>;

  constructor(private readonly db: Database) {}

  /** The database's time, so that a machine's own clock decides nothing. */
  now(): number {
    return Math.round(performance.now() + this.#offset);
  }

  groupsOf(channel: string): Groups {
    return channel.startsWith('queue:') ? OF_A_QUEUE : (this.#topics.get(channel) ?? []);
  }

  get topics(): ReadonlyMap<string, Groups> {
    return this.#topics;
  }

  /** Refreshes a view that is older than `age`. Callers share the query. */
  async freshen(age: number): Promise<void> {
    if (performance.now() - this.#readAt < age) return;
    await (this.#refreshing ??= this.refresh().finally(() => (this.#refreshing = undefined)));
  }

  async refresh(): Promise<void> {
    const { build, driver } = this.db;
    const asked = performance.now();
    const [status] = await this.db.read(
      build
        .selectFrom('hiqueue_groups')
        .select(({ fn }) => [
          fn.countAll().as('slots'),
          fn.count('name').as('named'),
          driver.now.as('now'),
          driver.maxPayload.as('max_payload'),
        ]),
    );
    this.#readAt = performance.now();
    // The clock was read between the question and the answer. Within that, keep time steady.
    const now = Number(status.now);
    this.#offset = Math.min(Math.max(this.#offset, now - this.#readAt), now + 1 - asked);
    this.maxPayload = Number(status.max_payload);
    if (2 * Number(status.slots) - Number(status.named) !== this.#revision) await this.#load();
  }

  /** Gives the group's slot, and takes the next one if the group is new. */
  async register(channel: string, name: string): Promise<number> {
    for (;;) {
      await this.refresh();
      const groups = this.groupsOf(channel);
      if (groups.includes(name)) return groups.indexOf(name) + 1;
      const row = { channel, slot: groups.length + 1, name };
      await this.db
        .write(this.db.build.insertInto('hiqueue_groups').values(row))
        .catch(tolerate('exists'));
    }
  }

  /** Gives the slot that the group had, or 0. */
  async remove(channel: string, name: string): Promise<number> {
    await this.refresh();
    const slot = this.groupsOf(channel).indexOf(name) + 1;
    await this.db.write(
      this.db.build
        .updateTable('hiqueue_groups')
        .set({ name: null })
        .where('channel', '=', channel)
        .where('slot', '=', slot),
    );
    await this.refresh();
    return slot;
  }

  async #load(): Promise<void> {
    const rows = await this.db.read(this.db.build.selectFrom('hiqueue_groups').selectAll());
    const revision = rows.length + rows.filter((row) => row.name === null).length;
    // Answers can overtake each other.
    if (revision < this.#revision) return;
    this.#revision = revision;
    this.#topics = new Map();
    for (const { channel, slot, name } of rows) {
      const groups = this.#topics.get(String(channel)) ?? [];
      groups[Number(slot) - 1] = name === null ? null : String(name);
      this.#topics.set(String(channel), groups);
    }
  }
}
