import { describe, expect, test } from 'vitest';
import { useRedis } from '../support/redis';
import { leakCheck, OPTIONS, resultOf } from './programs';

const redis = useRedis();

describe.each(Object.keys(OPTIONS))('on the %s engine', { timeout: 120_000 }, (mode) => {
  /** Eight rounds; `growth` is in megabytes, from the greatest of the first three to the last. */
  async function measure(work: string, env = {}) {
    const { url, port } = redis;
    const rounds = await resultOf('memory', { url, port, options: OPTIONS[mode], work }, env);
    const sizes = rounds.map(({ megabytes }) => megabytes);
    return { rounds, growth: sizes.at(-1) - Math.max(...sizes.slice(0, 3)) };
  }

  test('3,200 connections leave no descriptor, listener or memory behind', async () => {
    const { rounds, growth } = await measure('connections', leakCheck(mode));
    expect(rounds.at(-1)).toMatchObject({ descriptors: rounds[0].descriptors, listeners: 0 });
    expect(growth).toBeLessThan(25);
  });

  test('memory levels off under a stream of 1 MB messages', async () => {
    const { growth } = await measure('messages');
    expect(growth).toBeLessThan(100);
  });
});
