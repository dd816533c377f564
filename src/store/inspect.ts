/** Read-only views of what is stored. None of them takes time in proportion to a queue's depth. */
import type { Reply } from '../engine/replies';
import type { Argument } from '../redis/command';
import { companionPrefix, type QueueKeys, queueOfCompanion } from './keys';
import type { Side } from './lists';

/** Sends one command to the server that holds the queue. */
export type Send = (args: Argument[]) => Promise<Reply>;

export interface Range {
  offset: number;
  limit: number;
  maxBytes: number;
}

export interface Preview {
  /** The start of the message, up to `maxBytes`. */
  bytes: Buffer;
  /** The length of the whole message. */
  size: number;
  /** Of a dead letter, for `queue.dead.retry` and `queue.dead.remove`. */
  id?: string;
  /** Attempts made so far. A waiting message has none. */
  attempts?: number;
  /** Why a dead letter failed. */
  error?: string;
  /** When a dead letter failed, in milliseconds since 1970 on Redis's clock. */
  failedAt?: number;
  /** When a delayed message is due, on the same clock. */
  dueAt?: number;
  /** The id of the worker that holds an active message. */
  worker?: string;
}

/** Undefined unless `key` is exactly the name that a queue's companion has. */
function ownerOf(key: string): string | undefined {
  const queue = queueOfCompanion(key);
  return queue && key.startsWith(companionPrefix(queue)) ? queue : undefined;
}

export interface Search {
  /** Arguments for SCAN. */
  filter: Argument[];
  queueOf: (key: string) => string | undefined;
}

/** Between them, these find every queue. The second skips `:id:` keys, which can be millions. */
export function searches(glob: string): Search[] {
  return [
    { filter: ['MATCH', glob, 'TYPE', 'list'], queueOf: (key) => ownerOf(key) ?? key },
    { filter: ['MATCH', '*:hq1[:ts][^i][^i]*'], queueOf: ownerOf },
  ];
}

/**
 * KEYS: the list. ARGV: the side that messages leave by, offset, limit, maxBytes.
 * Returns size and start of each message in turn. It stops early once it has read 8 MiB.
 */
const WAITING = `
local at, last, cut = tonumber(ARGV[2]), ARGV[2] + ARGV[3] - 1, tonumber(ARGV[4])
local page, read, step = {}, 0, 1
while at <= last and read < 8388608 do
  local to = math.min(at + step - 1, last)
  local left = ARGV[1] == 'L'
  local slice = redis.call('LRANGE', KEYS[1], left and at or -1 - to, left and to or -1 - at)
  for i = 1, #slice do
    local message = slice[left and i or #slice + 1 - i]
    page[#page + 1] = {#message, message:sub(1, cut)}
    read = read + #message
  end
  if #slice <= to - at then break end
  at, step = to + 1, math.min(step * 2, 32)
end
return page`;

export async function readWaiting(
  send: Send,
  keys: QueueKeys,
  side: Side,
  { offset, limit, maxBytes }: Range,
): Promise<Preview[]> {
  const page = await send(['EVAL', WAITING, 1, keys.list, side, offset, limit, maxBytes]);
  return (page as [number, Buffer][]).map(([size, bytes]) => ({ bytes, size }));
}

export async function readDepths(
  send: Send,
  keys: QueueKeys,
): Promise<{ waiting: number; delayed: number; dead: number; paused: boolean; workers: number }> {
  const [waiting, delayed, dead, paused, workers] = (await Promise.all([
    send(['LLEN', keys.list]),
    send(['ZCARD', keys.later]),
    send(['ZCARD', keys.dead]),
    send(['EXISTS', keys.paused]),
    send(['ZCARD', keys.leases]),
  ])) as number[];
  return { waiting, delayed, dead, paused: paused === 1, workers };
}
