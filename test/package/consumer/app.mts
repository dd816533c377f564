// What a user might write. It is type-checked, bundled and run against the installed package.
import { connect, type HiqueueError, type Queue } from 'hiqueue';
import { startLocalRedis } from 'hiqueue/local';

interface Mail {
  to: string;
}

async function main(): Promise<void> {
  await using redis = await startLocalRedis();
  await using client = await connect(redis.url);
  const mail: Queue<Mail> = client.queue<Mail>('mail', { codec: 'json' });
  await mail.putMany([{ to: 'first' }, { to: 'second' }]);
  const got: Mail | undefined = await mail.get({ timeout: 5000 });

  const worked = await new Promise<string>((resolve, reject) => {
    mail
      .work(() => {})
      .on('completed', ({ value }) => resolve(value.to))
      .on('error', reject);
  });
  client.on('warning', (warning: HiqueueError) => console.error(warning.code));

  const { engine, fallbackReason } = client;
  console.log(JSON.stringify({ engine, fallbackReason, received: [got?.to, worked] }));
}

export function misuse(mail: Queue<Mail>): void {
  // @ts-expect-error The types are real, and not `any`.
  void mail.put(42);
}

void main();
