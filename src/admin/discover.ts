/** Finds queues with SCAN, on every master. */
import { isUtf8 } from 'node:buffer';
import type { Client } from '../client';
import type { Argument } from '../redis/command';
import { slotOf } from '../redis/slot';
import { queueOfCompanion } from '../store/keys';
import { queueScans } from '../store/inspect';

/** Keys that one SCAN looks at, which holds Redis for about a millisecond. */
const SCAN_COUNT = 2000;
const LONGEST_NAME = 4096;

/** `*` and `?` are the only wildcards: queue names often hold brackets and braces. */
function matcher(pattern: string): RegExp {
  const source = pattern
    .replace(/[$()+.[\\\]^{|}]/g, '\\$&')
    .replaceAll('?', '.')
    .replace(/\*+/g, '.*');
  return new RegExp(`^${source}$`, 'su');
}

/** A key that leads to each master. A single server needs none. */
async function keyPerMaster(client: Client): Promise<(string | undefined)[]> {
  if (client.topology !== 'cluster') return [undefined];
  const ranges = (await client.command(['CLUSTER', 'SLOTS'])) as [number, number, unknown[]][];
  const masters = new Map(ranges.map(([first, last, node]) => [String(node[2]), [first, last]]));
  return [...masters.values()].map(([first, last]) => {
    let key = 0;
    while (slotOf(String(key)) < first || slotOf(String(key)) > last) key++;
    return String(key);
  });
}

async function* scan(
  client: Client,
  key: string | undefined,
  filter: Argument[],
): AsyncGenerator<Buffer[]> {
  let cursor = '0';
  do {
    const reply = await client.command(['SCAN', cursor, 'COUNT', SCAN_COUNT, ...filter], { key });
    const [next, keys] = reply as [Buffer, Buffer[]];
    cursor = next.toString();
    yield keys;
  } while (cursor !== '0');
}

export async function findQueues(client: Client, match: string): Promise<string[]> {
  const wanted = matcher(match);
  const names = new Set<string>();
  const searches = (await keyPerMaster(client)).flatMap((master) =>
    queueScans('*').map(async ({ filter, queueOf }) => {
      for await (const keys of scan(client, master, filter)) {
        for (const key of keys.filter(isUtf8).map(String)) {
          const name = queueOfCompanion(key) ?? queueOf(key);
          if (name !== '' && name.length <= LONGEST_NAME && wanted.test(name)) names.add(name);
        }
      }
    }),
  );
  await Promise.all(searches);
  return [...names].sort();
}
