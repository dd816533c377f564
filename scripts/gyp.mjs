import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root, run } from './shell.mjs';

/** Builds the addon in `dir` with the checkout's node-gyp, or in an installed package with npm's. */
export function nodeGyp(dir) {
  const own = join(root, 'node_modules/node-gyp/bin/node-gyp.js');
  const args = ['rebuild', '--release', '--jobs=max'];
  // Most installations of Node carry its headers, which saves node-gyp a download.
  const prefix = dirname(dirname(process.execPath));
  if (existsSync(join(prefix, 'include/node/common.gypi'))) args.push(`--nodedir=${prefix}`);
  if (existsSync(own)) run(process.execPath, [own, ...args], { cwd: dir });
  else run('node-gyp', args, { cwd: dir });
}
