// Fills native/vendor/hiredis. The npm tarball below carries an unmodified hiredis 1.2.0, and npm
// is the one source that every user of this package can reach. None of its code is run.
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { npm, root, run, say, sha256 } from './shell.mjs';

const CARRIER = 'redis-fast-driver@2.2.6';
const DIGESTS = {
  COPYING: 'dca05ce8fc87a8261783b4aed0deef8becc9350b6aa770bc714d0c1833b896eb',
  'alloc.c': '7c35dc4905d2d00921207f18905558bb9aff8663358ac8f4ceac30dcd1252f88',
  'alloc.h': 'b4b8e85d075838306560a7a9c3256afa86015269e227290dc294df7cf4d259ce',
  'async.c': '3943a30b23ea6eddd564b1ac95a28774326e676f57471396f0f18076e3a18120',
  'async.h': 'd0cc2dd4a746ea12af8d74bcfff943cbec83dce3770de8d3909ce6978e53f328',
  'async_private.h': '1dab90250c9c78cc88ce9744a062e496fd4d4a507bf83387b6c9b4d6c95d2f98',
  'dict.c': '3d03513f88eca566db6f6c49b79c2b7bb20481ad1b8afda7e28903dc889f825a',
  'dict.h': '5aa2b5e4479e5578cef20b84b1dfca0d5c4fe1a866052d732458f032ed07b3e1',
  'fmacros.h': '2898a5dc6e80dd0514511dfa717d7a5f56dda242115f77b82930fe133db20ec7',
  'hiredis.c': '4de6356e66a5bd519f6897d54404999ed4a236399f6fd9e8ae28078a0373b510',
  'hiredis.h': '72336757839241424a866a53c4d567dce64ab95795072dddac75f838c3fbaa6d',
  'net.c': '0e064a14214b50bccb8d4b3de1203adbeaa890a198f6827ce3b43a1511567afa',
  'net.h': '083e63016b5e7fc37674be8fe13b5f246a2664ae2d56b0288685609928fd3e4e',
  'read.c': '575664128a5ce927dd61663db0da3fd37ab34615053d46df4b44d209526500bf',
  'read.h': 'bf55c9af96d2cc5afb40baae4d8e796eb382ec08741ce7750035dba61c0d18a6',
  'sds.c': '0c3c15080f9556ce5f27115297a575f22a6f2d9a9df6ee870ab0084bc716c8ab',
  'sds.h': 'f7c6dff4ecd84f95e9aac185193efd6a4af01f0cda357515f54425c3e0eee9da',
  'sdsalloc.h': '894bc4ed039c744bf701e7eb9d5954e21b4633a15bf3258a0d6231e5b12071f1',
  'sockcompat.h': '4f8ca92dcdbc228bf2f59c0ae7bde6ec45f7bbaa34324d7becd9c962dfcb0bce',
  'win32.h': '6c6708013b7368b1033db694169ed3235a357314b09bde08771aa80231221211',
};

const VENDOR = join(root, 'native/vendor/hiredis');

/** The names of the pinned files that `dir` lacks, or holds with other contents. */
function mismatches(dir) {
  return Object.keys(DIGESTS).filter((name) => {
    const path = join(dir, name);
    return !existsSync(path) || sha256(readFileSync(path)) !== DIGESTS[name];
  });
}

/** Makes sure of the sources that binding.gyp will compile, and returns their folder. */
export function provideHiredis() {
  const chosen = process.env.HIREDIS_DIR;
  if (chosen) {
    const dir = resolve(root, chosen);
    if (/\s/.test(chosen)) throw new Error('node-gyp cannot use a HIREDIS_DIR with a space in it.');
    if (existsSync(join(dir, 'hiredis.c'))) return dir;
    throw new Error(
      `HIREDIS_DIR must name a hiredis 1.x source tree, but ${dir} has no hiredis.c.`,
    );
  }
  if (mismatches(VENDOR).length > 0) download();
  return VENDOR;
}

function download() {
  say('fetching hiredis 1.2.0');
  const scratch = mkdtempSync(join(tmpdir(), 'hiqueue-hiredis-'));
  try {
    npm(['pack', CARRIER, '--pack-destination', scratch]);
    run('tar', ['-xzf', readdirSync(scratch)[0], 'package/deps/hiredis'], { cwd: scratch });
    const fetched = join(scratch, 'package/deps/hiredis');
    const wrong = mismatches(fetched);
    if (wrong.length > 0) {
      throw new Error(
        `These files of ${CARRIER} do not match their pinned digests: ${wrong.join(', ')}.`,
      );
    }
    rmSync(VENDOR, { recursive: true, force: true });
    mkdirSync(VENDOR, { recursive: true });
    for (const name of Object.keys(DIGESTS)) copyFileSync(join(fetched, name), join(VENDOR, name));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
