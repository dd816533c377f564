import { HiqueueError } from '../index';

export function invalid(message: string): HiqueueError {
  return new HiqueueError('INVALID_ARGUMENT', message);
}

/** The value is never shown, since it could be the token. */
export function checkOption(name: string, valid: boolean, expected: string): void {
  if (!valid) throw invalid(`The option "${name}" must be ${expected}.`);
}

/** A misspelt `token` or `readOnly` must not pass for one that was left out. */
export function checkKnown<T extends object>(options: T, known: readonly (keyof T)[]): void {
  if (typeof options !== 'object' || options === null) throw invalid('Options must be an object.');
  const stray = Object.keys(options).find((key) => !known.includes(key as keyof T));
  if (stray === undefined) return;
  throw invalid(`There is no option "${stray}". The options are ${known.join(', ')}.`);
}
