/**
 * What the scripts on one holder's messages share. A holder is one worker on one queue, or one
 * client's `reserve` calls on it. Its `held` hash has these fields:
 *
 * - `<number>`: a batch, as MessagePack `[messages, heads]`. The first messages came in envelopes,
 *   and `heads` has what stood before their bytes.
 * - `<number>:done`: a character for each message of the batch, `1` once it is settled.
 * - `claim`, `wait`, `settle`: the number of the last script of each kind, so that a script which
 *   is sent twice takes effect once.
 * - `info`, `completed`, `failed`: for people who watch the queue.
 *
 * A lease's score is the time when it ends. A fraction means that it is overdue and has been given
 * notice, and 0 that it is revoked.
 */
import type { Argument } from '../redis/command';
import { CLOCK, EVEN_WHEN_FULL, HEAD, SUSPECT_CRASHES } from './envelope';
import type { QueueKeys } from './keys';
import type { Side } from './lists';

/** The JSON in a holder's `info` field. */
export interface HolderInfo {
  host: string;
  pid: number;
  /** Milliseconds since 1970, on the holder's own clock. */
  since: number;
  /** 0 for `reserve`. */
  concurrency: number;
}

/** The number of keys, the keys and the first three arguments of each script. */
export function holderArguments(keys: QueueKeys, holder: string, side: Side): Argument[] {
  const { list, later, suspects, leases, active, dead, paused, signal } = keys;
  const all = [list, later, suspects, leases, active, dead, paused];
  return [9, ...all, keys.held(holder), keys.inbox(holder), holder, side, signal];
}

export const HOLDER = `
local list, later, suspects, leases, active, dead, paused, held, inbox = unpack(KEYS)
local holder, side, signal = ARGV[1], ARGV[2], ARGV[3]
${CLOCK}
${EVEN_WHEN_FULL}
local function emptyInbox()
  while redis.call('LMOVE', inbox, list, 'LEFT', side == 'L' and 'LEFT' or 'RIGHT') do end
end`;

/**
 * Extends the lease by ARGV[4], or returns false if it is lost. ARGV[5] is the last settlement that
 * was answered. A server that has forgotten it, after a failover, holds messages which the holder
 * has let go of, and revoking the lease is what sets them free.
 */
export const RENEW = `
local function renew(settled)
  local ends = redis.call('ZSCORE', leases, holder)
  if ends and ends ~= '0' and (tonumber(settled) or 0) >= tonumber(ARGV[5]) then
    return redis.call('ZADD', leases, now + ARGV[4], holder)
  end
  if ends then redis.call('ZADD', leases, 0, holder) end
  emptyInbox()
  return false
end`;

/** Needs `schedule`. `history` gives the attempts and crashes that a message came with. */
export const REQUEUE = `
local function history(head)
  if not head then return 0, 0 end
  local _, attempts, crashes = head:match(${HEAD})
  return tonumber(attempts), tonumber(crashes)
end
local function requeue(due, number, index, attempts, crashes, bytes)
  local envelope = string.format('%s%012.0f%04d:%d:%d:', holder, number, index, attempts, crashes) .. bytes
  if crashes < ${SUSPECT_CRASHES} then return schedule(due, envelope) end
  if redis.call('RPUSH', suspects, envelope) == 1 then redis.pcall('PUBLISH', signal, 0) end
end`;
