/** Commands on a queue as a whole: counting, clearing, pausing and opening envelopes. */
import type { Argument } from '../redis/command';
import { CLOCK, HEAD, SCRIPT_BYTES } from './envelope';
import type { QueueKeys } from './keys';
import type { Side } from './lists';

/** KEYS: list, later, suspects, active, dead. Returns waiting, active, delayed and dead. */
const COUNT = `${CLOCK}
local due, active = redis.call('ZCOUNT', KEYS[2], '-inf', now), 0
for _, count in ipairs(redis.call('HVALS', KEYS[4])) do active = active + count end
local waiting = redis.call('LLEN', KEYS[1]) + due + redis.call('LLEN', KEYS[3])
return { waiting, active, redis.call('ZCARD', KEYS[2]) - due, redis.call('ZCARD', KEYS[5]) }`;

export function countAll({ list, later, suspects, active, dead }: QueueKeys): Argument[] {
  return ['EVAL', COUNT, 5, list, later, suspects, active, dead];
}

/** KEYS: list, later, suspects. Returns how many messages they had. */
const CLEAR = `
local count = redis.call('LLEN', KEYS[1]) + redis.call('ZCARD', KEYS[2]) + redis.call('LLEN', KEYS[3])
redis.call('UNLINK', unpack(KEYS))
return count`;

export function clearAll({ list, later, suspects }: QueueKeys): Argument[] {
  return ['EVAL', CLEAR, 3, list, later, suspects];
}

/** KEYS: paused. ARGV: the signal channel, and 1 to pause. The DEL lets it run on a full server. */
const SET_PAUSED = `
local was = redis.call('DEL', KEYS[1])
if ARGV[2] == '1' then redis.call('SET', KEYS[1], '1') elseif was == 1 then redis.pcall('PUBLISH', ARGV[1], 0) end`;

export function setPaused(keys: QueueKeys, paused: boolean): Argument[] {
  return ['EVAL', SET_PAUSED, 1, keys.paused, keys.signal, Number(paused)];
}

export function readPaused(keys: QueueKeys): Argument[] {
  return ['EXISTS', keys.paused];
}

/**
 * KEYS: list, later, suspects. ARGV: the command that pushes to the front.
 * Opens some of the envelopes that are due, latest first, and returns how many.
 */
const UNWRAP = `${CLOCK}
local count, bytes = 0, 0
while count < 256 and bytes < ${SCRIPT_BYTES} do
  local due = redis.call('ZREVRANGEBYSCORE', KEYS[2], now, '-inf', 'LIMIT', 0, 1)[1]
  local envelope = due or redis.call('LINDEX', KEYS[3], -1)
  if not envelope then break end
  redis.call(ARGV[1], KEYS[1], envelope:sub((select(4, envelope:match(${HEAD})))))
  if due then redis.call('ZREM', KEYS[2], due) else redis.call('RPOP', KEYS[3]) end
  count, bytes = count + 1, bytes + #envelope
end
return count`;

export function unwrapDue({ list, later, suspects }: QueueKeys, front: Side): Argument[] {
  return ['EVAL', UNWRAP, 3, list, later, suspects, `${front}PUSH`];
}
