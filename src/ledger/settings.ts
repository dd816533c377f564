import { inspect } from 'node:util';
import { HiqueueError } from '../index';
import type { LedgerOptions, LedgerSubscribeOptions } from './api';

export type Settings = Required<LedgerOptions>;

const OPTIONS = [
  'overdue',
  'attempts',
  'backoff',
  'retention',
  'sweep',
  'sweepInterval',
  'migrate',
];
const HOUR = 3_600_000;
const MAX_NAME_BYTES = 200;
const MAX_TIMER = 2 ** 31 - 1;

export function invalid(what: string, rule: string, value: unknown): HiqueueError {
  // What an object holds is not shown, since that could be a password.
  const got = inspect(value, { depth: -1, maxStringLength: 60, customInspect: false });
  return new HiqueueError('INVALID_ARGUMENT', `${what} must be ${rule}, not ${got}.`);
}

export function integer(
  what: string,
  value: number,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw invalid(what, `a whole number from ${min} to ${max}`, value);
}

function flag(what: string, value = true): boolean {
  if (typeof value === 'boolean') return value;
  throw invalid(what, 'true or false', value);
}

/** A misspelt key must not pass: it could leave a message out of a transaction, or widen a filter. */
export function onlyKeys(what: string, options: object, keys: readonly string[]): void {
  if (typeof options !== 'object' || options === null)
    throw invalid(what, 'an object', options === null ? null : typeof options);
  const unknown = Object.keys(options).find((key) => !keys.includes(key));
  if (unknown !== undefined)
    throw invalid(`A key of ${what}`, `one of ${keys.join(', ')}`, unknown);
}

export function checkName(what: string, name: string): string {
  // PostgreSQL cannot store NUL, and half a surrogate pair would not come back as it went in.
  const storable = typeof name === 'string' && /^[^\0\p{Surrogate}]+$/u.test(name);
  if (storable && Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  throw invalid(`The name of a ${what}`, `1 to ${MAX_NAME_BYTES} bytes of text without NUL`, name);
}

export function resolveSettings(options: LedgerOptions): Settings {
  onlyKeys("the ledger's options", options, OPTIONS);
  const { overdue = 60_000, attempts = 10, backoff = 1000, retention = 7 * 24 * HOUR } = options;
  const { sweepInterval = Math.min(1000, Math.ceil(overdue / 2)) } = options;
  return {
    overdue: integer('overdue', overdue, 1, 365 * 24 * HOUR),
    attempts: integer('attempts', attempts, 1, 10_000),
    backoff: integer('backoff', backoff, 0, 365 * 24 * HOUR),
    retention: retention === Infinity ? retention : integer('retention', retention, 0),
    sweepInterval: integer('sweepInterval', sweepInterval, 1, MAX_TIMER),
    sweep: flag('sweep', options.sweep),
    migrate: flag('migrate', options.migrate),
  };
}

/** The ranges are those of a queue's `work`. */
export function checkSubscribeOptions(kind: string, options: LedgerSubscribeOptions): void {
  const keys = ['concurrency', 'timeout', 'lease', ...(kind === 'topic' ? ['group'] : [])];
  onlyKeys(`a ${kind}'s subscribe options`, options, keys);
  const { concurrency, timeout, lease } = options;
  if (concurrency !== undefined) integer('concurrency', concurrency, 1, 100_000);
  if (timeout !== undefined) integer('timeout', timeout, 1, MAX_TIMER);
  if (lease !== undefined) integer('lease', lease, 250, MAX_TIMER);
}

export function checkCloseOptions(options: { timeout?: number }): void {
  onlyKeys("close's options", options, ['timeout']);
  const { timeout = Infinity } = options;
  if (timeout !== Infinity) integer('timeout', timeout, 0, MAX_TIMER);
}

/** The pause that follows the nth try. */
export function backoffAfter(tries: number, { backoff }: Settings): number {
  return Math.min(backoff * 2 ** Math.min(tries - 1, 32), Math.max(backoff, HOUR));
}
