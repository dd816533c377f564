import { sql, type Expression, type RawBuilder, type Selectable, type SqlBool } from 'kysely';
import type { LedgerEntry, LedgerFilter, LedgerQuery } from './api';
import type { Context } from './context';
import { channelOf, idPrefix, parseChannel, parseId, timeOf } from './message';
import { checkName, integer, invalid, onlyKeys } from './settings';
import { ORIGIN, PENDING, hasKey, keyOf, type MessageRow } from './sql/tables';

export const COLUMNS = [
  'id',
  'slot',
  'channel',
  'state',
  'overdue_at',
  'finished_at',
  'attempts',
  'sends',
  'error',
  'size',
] as const;
type Row = Pick<Selectable<MessageRow>, (typeof COLUMNS)[number]>;

export const FILTER_KEYS = ['id', 'state', 'topic', 'queue', 'group', 'olderThan', 'newerThan'];
const STATES = ['pending', 'overdue', 'done', 'failed'];
/** Fewer rows than this are sorted anew for each page. More are found by walking the primary key. */
const SORTABLE = 50_000;

function hasState(state: string): RawBuilder<SqlBool> {
  return sql`state in (${sql.join(state === 'done' || state === 'failed' ? [state] : PENDING)})`;
}

export function toEntry({ catalog }: Context, row: Row): LedgerEntry {
  const { id, slot } = keyOf(row);
  const channel = String(row.channel);
  const { kind, name } = parseChannel(channel);
  const stored = String(row.state);
  const state = stored === 'done' || stored === 'failed' ? stored : 'pending';
  return {
    id,
    kind,
    name,
    group: kind === 'topic' ? catalog.groupsOf(channel)[slot - 1]?.name : undefined,
    slot,
    state,
    overdue: state === 'pending' && Number(row.overdue_at) <= catalog.now(),
    attempts: Number(row.attempts),
    sends: Number(row.sends),
    error: row.error === null ? undefined : String(row.error),
    size: Number(row.size),
    createdAt: timeOf(id),
    finishedAt: Number(row.finished_at) || undefined,
  };
}

/** Ids begin with their time, so an age is a range of the primary key. */
export function matching({ catalog }: Context, filter: LedgerFilter): Expression<SqlBool> {
  const { id, state, topic, queue, group, olderThan, newerThan } = filter;
  const now = catalog.now();
  const all = [sql`1 = 1`];
  if (id !== undefined) all.push(sql`id = ${parseId(id)}`);
  if (topic !== undefined) all.push(sql`channel = ${channelOf('topic', topic)}`);
  if (queue !== undefined) all.push(sql`channel = ${channelOf('queue', queue)}`);
  if (group !== undefined) {
    const name = checkName('group', group);
    all.push(
      sql`(channel, slot) in (select channel, slot from hiqueue_groups where name = ${name})`,
    );
  }
  if (olderThan !== undefined)
    all.push(sql`id < ${idPrefix(now + 1 - integer('olderThan', olderThan, 0))}`);
  if (newerThan !== undefined)
    all.push(sql`id > ${idPrefix(now - integer('newerThan', newerThan, 0))}`);
  if (state !== undefined) {
    if (!STATES.includes(state)) throw invalid('state', `one of ${STATES.join(', ')}`, state);
    all.push(hasState(state));
    if (state === 'overdue') all.push(sql`overdue_at <= ${now}`);
  }
  return sql`(${sql.join(all, sql` and `)})`;
}

/**
 * The rows worth searching. Asked for the lowest ids in some state, a planner walks the primary key
 * past every done row. A subquery with its own order and limit keeps it to the index on `state`.
 */
async function candidates({ db }: Context, { id, state }: LedgerFilter): Promise<RawBuilder<Row>> {
  const table = sql<Row>`hiqueue_messages`;
  if (id !== undefined || state === undefined || state === 'done') return table;
  const inState = (columns: readonly string[], limit: number): RawBuilder<Row> =>
    sql`(select ${sql.raw(columns.join())} from ${table} where ${hasState(state)}
      order by state, due_at limit ${sql.lit(limit)})`;
  const [{ count }] = await db.read(
    db.build
      .selectFrom(inState(['state'], SORTABLE).as('found'))
      .select(({ fn }) => fn.countAll().as('count')),
  );
  // More may have come since, so this limit must be out of reach.
  return Number(count) < SORTABLE ? inState(COLUMNS, 2 ** 31 - 1) : table;
}

/** `condition` must imply `filter`. */
export async function readEntries(
  context: Context,
  filter: LedgerFilter,
  condition: Expression<SqlBool>,
  limit: number,
  after: LedgerQuery['after'],
): Promise<LedgerEntry[]> {
  const source = (await candidates(context, filter)).as('found');
  let query = context.db.build.selectFrom(source).select(COLUMNS).where(condition);
  if (after) {
    const id = parseId(after.id);
    const slot = integer('after.slot', after.slot, ORIGIN);
    query = query.where(sql<SqlBool>`id >= ${id} and (id > ${id} or slot > ${slot})`);
  }
  const rows = await context.db.read(query.orderBy('id').orderBy('slot').limit(limit));
  return rows.map((row) => toEntry(context, row));
}

export async function findEntries(context: Context, query: LedgerQuery): Promise<LedgerEntry[]> {
  onlyKeys('the query', query, [...FILTER_KEYS, 'limit', 'after']);
  const limit = integer('limit', query.limit ?? 100, 1, 10_000);
  await context.catalog.refresh();
  return readEntries(context, query, matching(context, query), limit, query.after);
}

export async function readPayloads(
  { db }: Context,
  ids: readonly string[],
): Promise<Map<string, Buffer>> {
  const origins = hasKey(
    db,
    ids.map((id) => ({ id, slot: ORIGIN })),
  );
  const rows = await db.read(
    db.build.selectFrom('hiqueue_messages').select(['id', 'payload']).where(origins),
  );
  return new Map(rows.map((row) => [String(row.id), row.payload!]));
}
