import { sql, type Expression, type SqlBool, type Updateable } from 'kysely';
import type { LedgerEntry, OverdueAction } from './api';
import type { Group } from './catalog';
import type { Context } from './context';
import { COLUMNS, readPayloads, toEntry } from './entries';
import { commitAndReport } from './failures';
import type { GroupList, Place } from './list';
import { seal } from './message';
import { backoffAfter } from './settings';
import {
  groupBy,
  hasKey,
  isPending,
  newToken,
  updateRows,
  type Key,
  type MessageRow,
  type State,
} from './sql/tables';

interface Claimed {
  entry: LedgerEntry;
  channel: string;
  state: State;
  action: OverdueAction | 'dropped';
  change?: Updateable<MessageRow>;
}

/** Payloads are read and sent in lots of about this size. */
const LOT_BYTES = 4 * 2 ** 20;

/**
 * One sweep's turn with some rows that are due. Claiming a row moves `due_at` on by `overdue`, so
 * no other sweep takes it in this round, and one that dies holding it delays it by that much.
 */
export class Dispatch {
  readonly #claim = newToken();

  constructor(private readonly context: Context) {}

  async run(keys: readonly Key[]): Promise<void> {
    const { context } = this;
    const rows = await this.#take(keys);
    // The row may be for a group that is newer than this process knows.
    if (rows.some((row) => this.#groupOf(row) === undefined)) await context.catalog.refresh();
    const byGroup = [...groupBy(rows, (row) => `${row.entry.slot}:${row.channel}`).values()];
    // All at once, so that an outage of Redis is waited out once and not for each list in turn.
    const lists = await Promise.all(
      byGroup.map((alike) => this.#review(alike).catch(context.warn)),
    );
    // The record comes first, so that it cannot overwrite the outcome of what is sent.
    await this.#save(rows);
    // One at a time, so that only one lot of payloads is in memory.
    for (const [index, list] of lists.entries()) {
      if (list) await this.#act(list, byGroup[index]).catch(context.warn);
    }
    await this.#undoSendsToRemoved(byGroup).catch(context.warn);
    const messages = rows.flatMap(({ entry, action }) =>
      // A first send is late only because its transaction was long, or its group is new.
      entry.overdue && action !== 'dropped' && (entry.sends > 0 || action !== 'resent')
        ? [{ ...entry, action }]
        : [],
    );
    if (messages.length > 0) context.emit('overdue', { messages });
  }

  get #isMine(): Expression<SqlBool> {
    return sql`claim = ${this.#claim}`;
  }

  #groupOf({ channel, entry }: Claimed): Group | undefined {
    return this.context.catalog.groupsOf(channel)[entry.slot - 1];
  }

  async #take(keys: readonly Key[]): Promise<Claimed[]> {
    const { db, catalog, settings } = this.context;
    if (keys.length === 0) return [];
    const now = catalog.now();
    const claim = updateRows(db, keys)
      .set({ claim: this.#claim, due_at: now + settings.overdue })
      .where(isPending)
      .where('due_at', '<=', now);
    if ((await db.write(claim)) === 0) return [];
    const rows = await db.read(
      db.build
        .selectFrom('hiqueue_messages')
        .select(COLUMNS)
        .where(hasKey(db, keys))
        .where(this.#isMine)
        .orderBy('id'),
    );
    return rows.map((row) => ({
      entry: toEntry(this.context, row),
      channel: String(row.channel),
      state: String(row.state) as State,
      action: 'unsent',
    }));
  }

  /** Decides about one group's rows. Gives the list, if it can be sent to. */
  async #review(rows: Claimed[]): Promise<GroupList | undefined> {
    const { context } = this;
    const group = this.#groupOf(rows[0]);
    const now = context.catalog.now();
    if (group === undefined) {
      for (const row of rows) row.action = 'no-group';
      return undefined;
    }
    const list = context.list(group);
    if (group.removed) {
      const change = {
        state: 'done',
        due_at: now,
        finished_at: now,
        error: 'The group was removed.',
      } as const;
      // A publisher that had not heard of the removal may have made the list again.
      await list.delete();
      for (const row of rows) Object.assign(row, { action: 'dropped', change });
      return undefined;
    }

    const places = await list.locate(rows.map((row) => row.entry.id));
    rows.forEach((row, index) => this.#decide(row, places[index], now));
    return list;
  }

  async #act(list: GroupList, rows: Claimed[]): Promise<void> {
    const { context } = this;
    const failed = rows.filter((row) => row.action === 'failed');
    if (failed.length > 0) context.inBackground(list.forget(failed.map((row) => row.entry.id)));

    let bytes = 0;
    const unsent = rows.filter((row) => row.action === 'unsent');
    for (const lot of groupBy(unsent, (row) =>
      Math.floor((bytes += row.entry.size) / LOT_BYTES),
    ).values()) {
      await this.#send(list, lot);
    }
  }

  /** A group that was removed during the send would be left with a list, and pending rows. */
  async #undoSendsToRemoved(byGroup: Claimed[][]): Promise<void> {
    const { context } = this;
    const sent = byGroup.filter((rows) => rows.some((row) => row.action === 'resent'));
    if (sent.length > 0) await context.catalog.refresh();
    for (const rows of sent) {
      if (!this.#groupOf(rows[0])!.removed) continue;
      await this.#review(rows);
      await this.#save(rows);
    }
  }

  #decide(row: Claimed, place: Place, now: number): void {
    const { settings } = this.context;
    const { entry, state } = row;
    if (place === 'waiting') {
      row.action = 'waiting';
      if (state !== 'sent') row.change = { state: 'sent' };
    } else if (place === 'taken' && state === 'sent') {
      // It may have left a long backlog a moment ago, so its handler gets a full period from now.
      row.action = 'running';
      row.change = { state: 'taken' };
    } else {
      // A message that Redis lost, or never had, uses up no attempt.
      const unfinished = state === 'taken' && {
        attempts: entry.attempts + 1,
        error: `It was taken, and was not done within ${settings.overdue} ms.`,
      };
      if (unfinished && unfinished.attempts >= settings.attempts) {
        row.action = 'failed';
        row.change = { ...unfinished, state: 'failed', due_at: now, finished_at: now };
      } else {
        const wait =
          settings.overdue + (state === 'ready' ? 0 : backoffAfter(entry.sends, settings));
        row.change = { ...unfinished, state: 'sent', sends: entry.sends + 1, due_at: now + wait };
      }
    }
  }

  async #save(rows: Claimed[]): Promise<void> {
    const { db } = this.context;
    const changed = rows.filter((row) => row.change);
    const updates = [...groupBy(changed, (row) => JSON.stringify(row.change)).values()].map(
      (alike) =>
        updateRows(
          db,
          alike.map((row) => row.entry),
        )
          .set(alike[0].change!)
          .where(this.#isMine),
    );
    const failing = rows.filter((row) => row.action === 'failed');
    const keys = failing.map((row) => row.entry);
    const failed = await commitAndReport(this.context, updates, keys, this.#claim);
    for (const row of failing) {
      const { id, slot } = row.entry;
      if (!failed.some((key) => key.id === id && key.slot === slot)) row.action = 'dropped';
    }
  }

  async #send(list: GroupList, rows: Claimed[]): Promise<void> {
    const payloads = await readPayloads(
      this.context,
      rows.map((row) => row.entry.id),
    );
    const envelopes = rows.flatMap(({ entry, state, change }) => {
      const payload = payloads.get(entry.id);
      const attempt = (change?.attempts ?? entry.attempts) + 1;
      return payload ? [seal(entry.id, attempt, state !== 'ready', payload)] : [];
    });
    if (envelopes.length > 0) await list.send(envelopes);
    for (const row of rows) row.action = 'resent';
  }
}
