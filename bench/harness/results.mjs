// The saved results: the last run of each row, by suite and row name.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const RESULTS = fileURLToPath(new URL('../results', import.meta.url));

const file = (quick) => `${RESULTS}/${quick ? 'quick' : 'full'}.json`;

export function loadResults(quick) {
  return existsSync(file(quick)) ? JSON.parse(readFileSync(file(quick), 'utf8')) : {};
}

export function saveResult(quick, suiteName, result) {
  const results = loadResults(quick);
  (results[suiteName] ??= {})[result.name] = result;
  mkdirSync(RESULTS, { recursive: true });
  writeFileSync(file(quick), JSON.stringify(results, null, 1));
}
