import { spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

const pages = ['.', 'docs'].flatMap((dir) =>
  readdirSync(dir)
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(dir, name)),
);

/** Each `ts` block as a module, padded so that errors give the line number in the page. */
function samplesOf(page) {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^ *```(?:ts|typescript)\r?\n(.*?)^ *```/gms)].map((match) => {
    const line = text.slice(0, match.index).split('\n').length;
    return { file: `${page.replace('/', '-')}-${line}.mts`, source: '\n'.repeat(line) + match[1] };
  });
}

test('every TypeScript sample in the README and docs type-checks', { timeout: 120_000 }, () => {
  const samples = pages.flatMap(samplesOf);
  expect(samples.length).toBeGreaterThan(0);

  // Inside the checkout, where 'hiqueue' and its development dependencies resolve.
  mkdirSync('build', { recursive: true });
  const dir = mkdtempSync('build/samples-');
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const { file, source } of samples) writeFileSync(join(dir, file), source);
  writeFileSync(join(dir, 'globals.d.ts'), "declare const client: import('hiqueue').Client;");
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: 'NodeNext',
    target: 'ES2023',
    lib: ['ES2023', 'ESNext.Disposable'],
    types: ['node'],
  };
  writeFileSync(join(dir, 'tsconfig.json'), JSON.stringify({ compilerOptions }));

  const tsc = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', dir], {
    encoding: 'utf8',
  });
  expect(tsc.stdout + tsc.stderr).toBe('');
  expect(tsc.status).toBe(0);
});

test('every link between pages leads to a file', () => {
  const links = pages.flatMap((page) =>
    [
      ...readFileSync(page, 'utf8')
        .replace(/```.*?```|`[^`\n]*`/gs, '')
        .matchAll(/\]\((?!\w+:)([^)#]+)/g),
    ].map(([, target]) => ({ page, target })),
  );
  expect(links.filter(({ page, target }) => !existsSync(join(dirname(page), target)))).toEqual([]);
});
