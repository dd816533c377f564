/** Finds queues with SCAN, on every master. */
import { isUtf8 } from 'node:buffer';
import type { Client } from '../client';
import type { Argument } from '../redis/command';
import { slotOf } from '../redis/slot';
import { searches } from '../store/inspect';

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

type SlotRange = [first: number, last: number, master: [host: Buffer, port: number, id: Buffer]];

/** Each master, with a key that leads a command to it. A single server needs none. */
export async function keyPerMaster(client: Client): Promise<{ address: string; key?: string }[]> {
  if (client.topology !== 'cluster') return [{ address: client.address }];
  const ranges = (await client.command(['CLUSTER', 'SLOTS'])) as SlotRange[];
  const masters = new Map(ranges.map((range) => [range[2][2].toString(), range]));
  return [...masters.values()].map(([first, last, [host, port]]) => {
    let key = 0;
    while (slotOf(String(key)) < first || slotOf(String(key)) > last) key++;
    return { address: `${host.toString()}:${port}`, key: String(key) };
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
  // Redis's own ? is one byte, so the server only narrows the search.
  const glob = match.replace(/[[\]\\]/g, '\\$&').replaceAll('?', '*');
  const names = new Set<string>();
  const scans = (await keyPerMaster(client)).flatMap((master) =>
    searches(glob).map(async ({ filter, queueOf }) => {
      for await (const keys of scan(client, master.key, filter)) {
        for (const key of keys.filter(isUtf8).map(String)) {
          const name = queueOf(key);
          if (name && name.length <= LONGEST_NAME && wanted.test(name)) names.add(name);
        }
      }
    }),
  );
  await Promise.all(scans);
  return [...names].sort();
}
