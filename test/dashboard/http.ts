import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { startDashboard } from 'hiqueue/dashboard';
import { onTestFinished } from 'vitest';

export const TOKEN = 'correct-horse-battery-staple';
export const BEARER = { authorization: `Bearer ${TOKEN}` };

/** Serves `handler` on a free loopback port until the test ends. */
export async function listen(handler) {
  const server = createServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

export async function serve(client, options = {}) {
  const server = await startDashboard(client, { port: 0, refresh: 100, ...options });
  onTestFinished(() => server.close());
  return server.url;
}

/** Unlike fetch, this sends any header, `Host` included. */
export async function send(url, headers = {}, method = 'GET') {
  const [response] = await once(request(url, { method, headers, agent: false }).end(), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export const callUrl = (url, api, query = {}) => `${url}?${new URLSearchParams({ api, ...query })}`;

export const post = (url, api, query, headers = {}) =>
  send(callUrl(url, api, query), { 'x-hiqueue-dashboard': '1', ...headers }, 'POST');

export async function read(url, api, query = {}) {
  const { status, body } = await send(callUrl(url, api, query));
  if (status !== 200) throw new Error(`${status}: ${body}`);
  return JSON.parse(body);
}
