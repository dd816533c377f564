// Compiles src/ into dist/.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { buildSync } from 'esbuild';
import { bundleDashboard } from './dashboard.mjs';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc], { stdio: 'inherit' });
bundleDashboard();

// A thread needs a file or a script, and a program that is bundled has none of our files.
const { outputFiles } = buildSync({
  entryPoints: ['dist/worker/renewal-thread.js'],
  bundle: true,
  platform: 'node',
  minifyWhitespace: true,
  write: false,
});
const source = JSON.stringify(outputFiles[0].text);
writeFileSync('dist/worker/renewal-source.js', `exports.source = ${source};\n`);
