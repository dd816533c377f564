// Installs the peers, unless the pinned versions are already there.
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { nodeGyp } from '../../scripts/gyp.mjs';
import { npm, say } from '../../scripts/shell.mjs';

const bench = new URL('..', import.meta.url);

function manifest(folder) {
  const file = new URL(`${folder}/package.json`, bench);
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
}

export const peerVersions = manifest('.').dependencies;

export function install() {
  const stale = ([name, version]) => manifest(`node_modules/${name}`).version !== version;
  if (Object.entries(peerVersions).some(stale)) {
    say('installing the peers in bench/');
    npm(['ci', '--prefix', fileURLToPath(bench)]);
  }
  const driver = fileURLToPath(new URL('node_modules/redis-fast-driver', bench));
  if (!existsSync(`${driver}/build/Release/redis-fast-driver.node`)) {
    say('compiling redis-fast-driver');
    nodeGyp(driver);
  }
}
