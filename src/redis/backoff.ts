/** The pause after `failures` failures in a row: it doubles up to `max`, less up to half at random. */
export function backoff(failures: number, first: number, max: number): number {
  return Math.min(max, first * 2 ** Math.min(failures - 1, 60)) * (1 - Math.random() / 2);
}
