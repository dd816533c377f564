// Compiles src/ into dist/.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { build } from 'esbuild';
import { bundleDashboard } from './dashboard.mjs';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
execFileSync(process.execPath, [tsc], { stdio: 'inherit' });
bundleDashboard();

const forNode = { bundle: true, platform: 'node', target: 'node20', packages: 'external' };

// A thread needs a file or a script, and a program that is bundled has none of our files.
const { outputFiles } = await build({
  ...forNode,
  entryPoints: ['src/worker/renewal-thread.ts'],
  minifyWhitespace: true,
  write: false,
});
const source = JSON.stringify(outputFiles[0].text);
writeFileSync('dist/worker/renewal-source.js', `exports.source = ${source};\n`);

// The core loads in half the time as one file. The error classes stay apart, since hiqueue/admin
// has to throw the same ones.
const APART = { errors: './errors.js', 'renewal-source': './worker/renewal-source.js' };
const keepApart = ({ onResolve }) =>
  onResolve({ filter: /\/(errors|renewal-source)$/ }, ({ path }) => ({
    path: APART[path.split('/').at(-1)],
    external: true,
  }));
await build({
  ...forNode,
  entryPoints: ['src/index.ts'],
  outfile: 'dist/index.js',
  plugins: [{ name: 'keep-apart', setup: keepApart }],
});
