// Bundles the dashboard's browser code into a module, so that nothing is read from disk at run time.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { root } from './shell.mjs';

function bundle(entry) {
  const { outputFiles } = buildSync({
    entryPoints: [join(root, 'src/dashboard/browser', entry)],
    bundle: true,
    minify: true,
    write: false,
    target: ['chrome123', 'firefox124', 'safari17.5'],
  });
  return outputFiles[0].text;
}

export function bundleDashboard() {
  const licence = readFileSync(join(root, 'node_modules/preact/LICENSE'), 'utf8');
  // A page's hash is taken after its line endings have become LF.
  const script = `/* Includes Preact.\n${licence.replaceAll('\r', '')}*/${bundle('main.tsx')}`;
  const exports = Object.entries({ script, style: bundle('styles/index.css') }).map(
    ([name, text]) => `exports.${name} = ${JSON.stringify(text)};\n`,
  );
  writeFileSync(join(root, 'dist/dashboard/assets.js'), exports.join(''));
}
