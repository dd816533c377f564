import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the sign-up example sends, retries and buries its e-mails, and exits', async () => {
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['examples/signup/main.mjs'],
    { timeout: 25_000 },
  );
  const lines = stdout
    .replaceAll(/[\da-f-]{36}/g, 'TOKEN')
    .trim()
    .split('\n');
  expect([stderr, ...lines.sort()]).toEqual([
    '',
    'dead letter: 550 no mailbox unknown@example.com',
    'sent to busy@example.com on attempt 2: Open https://example.com/activate/TOKEN',
    'sent to first@example.com on attempt 1: Open https://example.com/activate/TOKEN',
    'sign-up busy@example.com: queued',
    'sign-up first@example.com: already queued',
    'sign-up first@example.com: queued',
    'sign-up unknown@example.com: queued',
    'will retry busy@example.com: 450 mailbox busy',
  ]);
});
