import { sql, type Compilable, type Selectable } from 'kysely';
import { HiqueueError } from '../../index';
import { DatabaseError, type Database } from './database';
import { newToken, type Tables } from './tables';

function createTables({ build: { schema }, driver: { types } }: Database): Compilable[] {
  const name = sql.raw(types.name);
  return [
    schema
      .createTable('hiqueue_schema')
      .addColumn('version', 'integer', (column) => column.primaryKey())
      .addColumn('ledger', name, (column) => column.notNull()),
    schema
      .createTable('hiqueue_groups')
      .addColumn('channel', name, (column) => column.notNull())
      .addColumn('slot', 'integer', (column) => column.notNull())
      .addColumn('name', name, (column) => column.notNull())
      .addColumn('live', 'integer')
      .addPrimaryKeyConstraint('hiqueue_groups_key', ['channel', 'slot'])
      .addUniqueConstraint('hiqueue_groups_name', ['channel', 'name', 'live']),
    schema
      .createTable('hiqueue_messages')
      .addColumn('id', name, (column) => column.notNull())
      .addColumn('slot', 'integer', (column) => column.notNull())
      .addColumn('channel', name, (column) => column.notNull())
      .addColumn('routed', 'integer', (column) => column.notNull())
      .addColumn('state', name, (column) => column.notNull())
      .addColumn('due_at', 'bigint', (column) => column.notNull())
      .addColumn('overdue_at', 'bigint', (column) => column.notNull())
      .addColumn('finished_at', 'bigint', (column) => column.notNull().defaultTo(0))
      .addColumn('attempts', 'integer', (column) => column.notNull().defaultTo(0))
      .addColumn('sends', 'integer', (column) => column.notNull())
      .addColumn('claim', name)
      .addColumn('error', sql.raw(types.text))
      .addColumn('size', 'integer', (column) => column.notNull())
      .addColumn('payload', sql.raw(types.bytes))
      .addPrimaryKeyConstraint('hiqueue_messages_key', ['id', 'slot']),
    schema.createIndex('hiqueue_messages_due').on('hiqueue_messages').columns(['state', 'due_at']),
    schema
      .createIndex('hiqueue_messages_routed')
      .on('hiqueue_messages')
      .columns(['channel', 'routed', 'id']),
  ];
}

/** Entry n leads to version n + 1. */
const MIGRATIONS = [createTables];

/**
 * Brings the tables up to date, and gives the ledger's random identity. MySQL cannot roll back a
 * change of schema, so a step that is already made is skipped and the version is written last:
 * processes may start together, or die halfway.
 */
export async function migrate(db: Database, allowed: boolean): Promise<string> {
  for (;;) {
    const { version, ledger } = await installed(db);
    if (version === MIGRATIONS.length) return ledger;
    if (version > MIGRATIONS.length) {
      throw new HiqueueError(
        'PROTOCOL',
        `The ledger's tables are at version ${version}, and this hiqueue knows version ` +
          `${MIGRATIONS.length}. Upgrade hiqueue.`,
      );
    }
    if (!allowed) {
      throw new HiqueueError(
        'INVALID_ARGUMENT',
        `This ${db.driver.name} database holds no ledger of version ${MIGRATIONS.length}. ` +
          'Check its address, or let openLedger create the tables.',
      );
    }
    const record = db.build.insertInto('hiqueue_schema').values({ version: version + 1, ledger });
    for (const step of [...MIGRATIONS[version](db), record]) {
      await db.write(step).catch(tolerate('exists'));
    }
  }
}

async function installed(db: Database): Promise<Selectable<Tables['hiqueue_schema']>> {
  const query = db.build.selectFrom('hiqueue_schema').selectAll().orderBy('version', 'desc');
  const row = (await db.read(query).catch(tolerate('missing')))?.[0];
  return row
    ? { version: Number(row.version), ledger: String(row.ledger) }
    : { version: 0, ledger: newToken() };
}

export function tolerate(fault: DatabaseError['fault']): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof DatabaseError) || error.fault !== fault) throw error;
  };
}
