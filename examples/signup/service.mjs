// The web service. It answers once the job is stored, and does not wait for the e-mail.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const HOUR = 60 * 60_000;

export async function startService(client) {
  const mail = client.jobs('mail');

  async function signUp(request) {
    if (!(request.headers['content-length'] < 1000)) return [413, 'the form is too large'];
    const email = new URLSearchParams(await text(request)).get('email')?.trim() ?? '';
    if (!/^[^\s@]+@[^\s@]+$/.test(email)) return [400, 'that is not an e-mail address'];
    // With an id, a form that is sent twice makes one e-mail.
    const options = { id: `activate:${email.toLowerCase()}`, idTtl: HOUR };
    const added = await mail.add('activate', [email, randomUUID()], options);
    return [202, added ? 'queued' : 'already queued'];
  }

  const server = createServer(async (request, response) => {
    const [status, answer] = await signUp(request).catch((error) => {
      console.error(error);
      return [503, 'please try again'];
    });
    response.writeHead(status, { 'content-type': 'text/plain' }).end(answer);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    close: () => once(server.close(), 'close'),
  };
}
