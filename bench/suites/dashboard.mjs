import { launchChromium } from '../../scripts/chromium.mjs';
import { percentile } from '../harness/metrics.mjs';

const QUEUES = 1000;
const DEEP = 9_001_000;
const SHALLOW = 1000;
const REQUESTS = 9;

/** Runs in Redis, which fills a list faster than a client can. */
const FILL = `
local batch = {}
for i = 1, 1000 do batch[i] = '{"order":' .. (100000 + i) .. ',"to":"user@example.com"}' end
for i = 1, ARGV[1] / 1000 do redis.call('LPUSH', KEYS[1], unpack(batch)) end`;

async function setup({ redis }) {
  await redis('EVAL', FILL, 1, 'deep', DEEP);
  await Promise.all(
    Array.from({ length: QUEUES - 1 }, (_, i) => redis('EVAL', FILL, 1, `queue:${i}`, SHALLOW)),
  );
}

async function open({ url }) {
  const { connect } = await import('../../dist/index.js');
  const { startDashboard } = await import('../../dist/dashboard/index.js');
  const client = await connect(url);
  const server = await startDashboard(client, { port: 0 });
  return { url: server.url, close: () => server.close().then(() => client.close()) };
}

async function medianTime(action) {
  const times = [];
  for (let i = 0; i < REQUESTS; i++) {
    const start = performance.now();
    await action();
    times.push(performance.now() - start);
  }
  return { ms: percentile(times, 0.5) };
}

const row = (name, run) => ({ name, metrics: ['ms'], once: true, setup, run });

/** Times a request whose answer has `part` in it `count` times. */
const request = (name, path, part, count) =>
  row(name, ({ url }) =>
    medianTime(async () => {
      const found = (await (await fetch(url + path)).text()).split(part).length - 1;
      if (found !== count) throw new Error(`Expected ${count} of ${part}, and found ${found}`);
    }),
  );

async function loadPage({ url }) {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    return await medianTime(async () => {
      await page.goto(url);
      await page.getByText('10,000,000').first().waitFor();
    });
  } finally {
    await browser.close();
  }
}

const messagesAt = (offset) => `?api=messages&queue=deep&state=waiting&offset=${offset}`;

export default {
  title: 'Dashboard and metrics, with 10 million messages in 1,000 queues',
  clients: { native: { open }, fallback: { open } },
  rows: [
    row('Page loaded and drawn in Chromium', loadPage),
    request('One refresh of all queues', '?api=overview', '"waiting"', QUEUES),
    request('A page from the middle of 9 million', messagesAt(DEEP / 2), '"data"', 20),
    request('Prometheus scrape', 'metrics', 'state="waiting"', QUEUES),
  ],
};
