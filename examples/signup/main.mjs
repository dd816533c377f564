// A sign-up service queues activation e-mails, and a worker sends them. Both use a private Redis.
// Run it with `npm run build && node examples/signup/main.mjs`.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'hiqueue';
import { startLocalRedis } from 'hiqueue/local';
import { startMailer } from './mailer.mjs';
import { startService } from './service.mjs';

const redis = await startLocalRedis();
// These would be two processes, on any machines that reach the same Redis.
const [web, background] = await Promise.all([connect(redis.url), connect(redis.url)]);
const service = await startService(web);
startMailer(background);

for (const user of ['first', 'first', 'busy', 'unknown']) {
  const email = `${user}@example.com`;
  const response = await fetch(service.url, {
    method: 'POST',
    body: new URLSearchParams({ email }),
  });
  console.log(`sign-up ${email}: ${await response.text()}`);
}

const { queue } = web.jobs('mail');
const unfinished = ({ waiting, active, delayed }) => waiting + active + delayed;
while (unfinished(await queue.counts()) > 0) await sleep(50);
await background.close();
for (const { error } of await queue.dead.list()) console.log(`dead letter: ${error}`);

await service.close();
await web.close();
await redis.stop();
