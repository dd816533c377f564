// The package's install script. It compiles the addon only where no prebuilt one loads, and a
// failed compile does not fail the install. Having it also stops npm from running node-gyp itself.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { nodeGyp } from './gyp.mjs';
import { provideHiredis } from './hiredis.mjs';
import { root, run, say } from './shell.mjs';

async function prebuildLoads() {
  const { prebuildPath } = await import('../dist/engine/addon.js');
  try {
    // In a process of its own, since a binary for another system can crash.
    run(process.execPath, ['-e', 'require(process.argv[1])', prebuildPath(root)]);
    return true;
  } catch {
    return false;
  }
}

if (existsSync(join(root, 'src'))) {
  // A checkout: the prepare script builds it.
} else if (!existsSync(join(root, 'dist'))) {
  say('this tarball was packed before it was built. Run "npm pack" with scripts enabled.');
  process.exitCode = 1;
} else if (process.env.HIREDIS_DIR || !(await prebuildLoads())) {
  try {
    provideHiredis();
    nodeGyp(root);
  } catch (error) {
    say(`${error.message}\nThe addon was not built from source.`);
  }
}
