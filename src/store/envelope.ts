/**
 * The forms of a message outside its list, as Lua for the scripts and as readers for their replies.
 *
 * An envelope is `<id>:<attempts>:<crashes>:<bytes>`. The id keeps equal messages apart.
 * A dead letter is `<id>:<attempts>:<size of error>:<error><bytes>`. Its id is the time of its
 * failure in microseconds, raised if need be above the last one, and is also its score.
 */

/** A message whose workers have died this often is a suspect. A process gets one at a time. */
export const SUSPECT_CRASHES = 2;

/** No script goes on to another message once it has handled this many bytes. */
export const SCRIPT_BYTES = 512 * 1024;

/** Sets `now`, in milliseconds on the server's clock. */
export const CLOCK = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/** A full server refuses a script only if its first write can take up memory, and this cannot. */
export const EVEN_WHEN_FULL = `
redis.call('ZREM', leases, '')`;

/** The pattern of the three fields that both forms start with. */
export const HEAD = `'^([%w-]+):(%d+):(%d+):()'`;

/** Needs `now`, `later` and `signal`. Idle workers know the earliest time, so only that is news. */
export const SCHEDULE = `
local earliest
local function schedule(due, envelope)
  earliest = earliest or tonumber(redis.call('ZRANGE', later, 0, 0, 'WITHSCORES')[2]) or math.huge
  redis.call('ZADD', later, due, envelope)
  if due < earliest then
    earliest = due
    redis.pcall('PUBLISH', signal, math.max(0, due - now))
  end
end`;

/** Needs `now` and `dead`. */
export const BURY = `
local lastId
local function bury(attempts, reason, bytes)
  lastId = lastId or redis.call('ZREVRANGEBYSCORE', dead, '+inf', now * 1000, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  lastId = lastId and lastId + 1 or now * 1000
  redis.call('ZADD', dead, lastId, string.format('%.0f:%d:%d:', lastId, attempts, #reason) .. reason .. bytes)
end`;

export interface Head {
  id: string;
  /** Attempts that have been made. */
  attempts: number;
  /** An envelope's crashes, or the size of a dead letter's error. */
  third: number;
  /** Where the rest starts. */
  end: number;
}

export function readHead(stored: Buffer): Head {
  const [head, id, attempts, third] = /^([\w-]+):(\d+):(\d+):/.exec(
    stored.toString('latin1', 0, 100),
  )!;
  return { id, attempts: Number(attempts), third: Number(third), end: head.length };
}

export interface DeadLetter {
  id: string;
  /** The message as it was put. */
  bytes: Buffer;
  error: string;
  attempts: number;
  /** Milliseconds since 1970, on the server's clock. */
  failedAt: number;
}

export function readDeadLetter(stored: Buffer): DeadLetter {
  const { id, attempts, third, end } = readHead(stored);
  return {
    id,
    bytes: stored.subarray(end + third),
    error: stored.toString('utf8', end, end + third),
    attempts,
    failedAt: Math.floor(Number(id) / 1000),
  };
}
