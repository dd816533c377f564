import { expect, test } from 'vitest';
import { runApp, useSandbox } from './sandbox';

const sandbox = useSandbox();

test(
  'installed from a git URL, it builds itself and runs natively',
  { timeout: 600_000 },
  async () => {
    const app = await sandbox.install(`git+file://${await sandbox.clone()}`);
    expect(await runApp(app)).toEqual({ engine: 'native' });
  },
);
