/** Commands on a queue as a whole: counting, clearing and pausing. */
import type { Argument } from '../redis/command';
import { CLOCK } from './envelope';
import type { QueueKeys } from './keys';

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
