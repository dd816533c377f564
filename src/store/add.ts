/** The script that adds jobs which have a delay, an id or a time to live. */
import type { Argument } from '../redis/command';
import { CLOCK, SCHEDULE } from './envelope';
import type { QueueKeys } from './keys';
import type { Side } from './lists';

export interface Addition {
  /** With a `ttl`, the JSON stops where the time of its expiry and a closing brace belong. */
  json: string;
  side: Side;
  delay: number;
  /** Milliseconds since 1970, or 0. */
  at: number;
  /** 0 for none. */
  ttl: number;
  id: string | undefined;
  idTtl: number;
}

/**
 * KEYS: list, later, then the id keys. ARGV: the signal channel; a name for this call; then for
 * each job its JSON, side, delay, time, ttl, and how long its id is kept (0 if it has none).
 * Returns 1 for each job that this call has added, even when it is sent twice, and 0 for the others.
 */
const ADD = `local list, later, signal = KEYS[1], KEYS[2], ARGV[1]${CLOCK}${SCHEDULE}
redis.call('LLEN', list) -- a wrong type must fail before an id is used up
local added, key = {}, 2
for i = 3, #ARGV, 6 do
  local json, delay, ttl = ARGV[i], tonumber(ARGV[i + 2]), tonumber(ARGV[i + 4])
  local name, owner = ARGV[2] .. string.format('%04d', #added), false
  if ARGV[i + 5] ~= '0' then
    key = key + 1
    if not redis.call('SET', KEYS[key], name, 'NX', 'PX', ARGV[i + 5]) then
      owner = redis.call('GET', KEYS[key])
    end
  end
  if not owner then
    local due = ARGV[i + 3] ~= '0' and tonumber(ARGV[i + 3]) or delay > 0 and now + delay + 1 or now
    if ttl > 0 then json = json .. string.format('%.0f}', due + ttl) end
    if due > now then schedule(due, name .. ':0:0:' .. json)
    else redis.call(ARGV[i + 1] .. 'PUSH', list, json) end
  end
  added[#added + 1] = (not owner or owner == name) and 1 or 0
end
return added`;

/** `name` must be unique, and sort after the names of earlier calls for equal times to keep order. */
export function addJobs(keys: QueueKeys, name: string, jobs: readonly Addition[]): Argument[] {
  const ids = jobs.flatMap(({ id }) => (id === undefined ? [] : keys.jobId(id)));
  const args = ['EVAL', ADD, 2 + ids.length, keys.list, keys.later, ...ids, keys.signal, name];
  for (const { json, side, delay, at, ttl, id, idTtl } of jobs) {
    args.push(json, side, delay, at, ttl, id === undefined ? 0 : idTtl);
  }
  return args;
}
