import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { useRedis } from '../support/redis';
import { resultOf } from './programs';

const redis = useRedis();

const select = (options: object, env = {}) =>
  resultOf('select', { url: redis.url, options }, { HIQUEUE_ENGINE: undefined, ...env });

test('the default is the native engine', async () => {
  expect(await select({})).toEqual({ engine: 'native', pong: 'PONG' });
});

test('HIQUEUE_ENGINE chooses the engine, unless the option does', async () => {
  const env = { HIQUEUE_ENGINE: 'js' };
  expect(await select({}, env)).toEqual({ engine: 'js', pong: 'PONG' });
  expect(await select({ engine: 'auto' }, env)).toEqual({ engine: 'native', pong: 'PONG' });
});

describe.each(['missing', 'corrupt'])('with a %s addon', (kind) => {
  async function selectWithout(options: object) {
    const file = join(redis.dir, `${kind}.node`);
    if (kind === 'corrupt') await writeFile(file, 'not a library');
    const reason = expect.stringMatching(new RegExp(`${kind}\\.node \\(.+\\).*npm rebuild`, 's'));
    return { result: await select(options, { HIQUEUE_ADDON: file }), reason };
  }

  test.each(['auto', 'thread'])("'auto' falls back and says why, with io: '%s'", async (io) => {
    const { result, reason } = await selectWithout({ io });
    expect(result).toEqual({ engine: 'js', fallbackReason: reason, pong: 'PONG' });
  });

  test("'native' throws NO_NATIVE", async () => {
    const { result, reason } = await selectWithout({ engine: 'native' });
    expect(result).toEqual({ code: 'NO_NATIVE', message: reason });
  });

  test("'js' has no reason to give", async () => {
    expect((await selectWithout({ engine: 'js' })).result).toEqual({ engine: 'js', pong: 'PONG' });
  });
});
