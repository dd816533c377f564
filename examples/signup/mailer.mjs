// The worker. It prints each e-mail in place of sending it.
import { PermanentError } from 'hiqueue';

/** Stands in for a mail server at which one mailbox is busy at first, and one does not exist. */
async function send(to, body, attempt) {
  if (to.startsWith('unknown@')) throw new PermanentError(`550 no mailbox ${to}`);
  if (to.startsWith('busy@') && attempt === 1) throw new Error('450 mailbox busy');
  console.log(`sent to ${to} on attempt ${attempt}: ${body}`);
}

export function startMailer(client) {
  const activate = ([email, token], { attempt }) =>
    send(email, `Open https://example.com/activate/${token}`, attempt);
  const worker = client.jobs('mail').work({ activate }, { concurrency: 8, backoff: 200 });
  worker.on('failed', ({ value, error, dead }) => {
    if (!dead) console.log(`will retry ${value.args[0]}: ${error.message}`);
  });
  return worker;
}
