/** Commands on a queue's dead letters. */
import type { Argument } from '../redis/command';
import { HEAD, SCRIPT_BYTES } from './envelope';
import type { QueueKeys } from './keys';
import type { Side } from './lists';

export function listDead(keys: QueueKeys, offset: number, limit: number): Argument[] {
  return ['ZRANGE', keys.dead, offset, offset + limit - 1];
}

export function removeDead(keys: QueueKeys, id: string): Argument[] {
  return ['ZREMRANGEBYSCORE', keys.dead, id, id];
}

/** KEYS: dead. Returns how many there were. */
const REMOVE_ALL = `
local count = redis.call('ZCARD', KEYS[1])
redis.call('UNLINK', KEYS[1])
return count`;

export function removeAllDead(keys: QueueKeys): Argument[] {
  return ['EVAL', REMOVE_ALL, 1, keys.dead];
}

/**
 * KEYS: dead, list. ARGV: the push command; the first id; the last, or nothing for the newest now.
 * Puts some of the letters in the list, and returns how many, and the last id.
 */
const RETRY = `
local last = ARGV[3] ~= '' and ARGV[3] or redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or '0'
local count, bytes = 0, 0
while count < 256 and bytes < ${SCRIPT_BYTES} do
  local letter = redis.call('ZRANGEBYSCORE', KEYS[1], ARGV[2], last, 'LIMIT', 0, 1)[1]
  if not letter then break end
  local id, _, reasonSize, start = letter:match(${HEAD})
  redis.call(ARGV[1], KEYS[2], letter:sub(start + reasonSize))
  redis.call('ZREMRANGEBYSCORE', KEYS[1], id, id)
  count, bytes = count + 1, bytes + #letter
end
return { count, last }`;

export function retryDead(keys: QueueKeys, side: Side, first: string, last: string): Argument[] {
  return ['EVAL', RETRY, 2, keys.dead, keys.list, `${side}PUSH`, first, last];
}
