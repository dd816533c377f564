// Builds the addon in a checkout, and copies it to where `npm pack` takes it from.
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nodeGyp } from './gyp.mjs';
import { root, say, sha256 } from './shell.mjs';

const BUILT = join(root, 'build/Release/hiqueue.node');
const STAMP = join(root, 'build/fingerprint');

export async function buildAddon(hiredis) {
  const { prebuildPath } = await import('../dist/engine/addon.js');
  const prebuild = prebuildPath(root);
  if (!existsSync(STAMP) || readFileSync(STAMP, 'utf8') !== fingerprint(hiredis, prebuild)) {
    say('compiling the addon');
    // If the build fails, a binary of older sources must be neither loaded nor packed.
    rmSync(prebuild, { force: true });
    nodeGyp(root);
    cpSync(BUILT, prebuild);
    writeFileSync(STAMP, fingerprint(hiredis, prebuild));
  }
}

/** Covers the outputs too, so that a binary built by hand with other flags is replaced. */
function fingerprint(hiredis, prebuild) {
  const sources = [join(root, 'native'), hiredis].flatMap((dir) =>
    readdirSync(dir)
      .filter((name) => /\.(c|cc|h)$/.test(name))
      .map((name) => join(dir, name)),
  );
  const files = [
    ...sources,
    join(root, 'binding.gyp'),
    join(root, 'node_modules/node-addon-api/package.json'),
    BUILT,
    prebuild,
  ];
  return files
    .map((file) => (existsSync(file) ? sha256(readFileSync(file)) : 'missing'))
    .join('\n');
}
