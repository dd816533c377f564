import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../../scripts/chromium.mjs';

export const eventually = (read) => expect.poll(read, { timeout: 15_000, interval: 25 });

/**
 * One Chromium for the file. The function that it gives opens a page, and fails the test if that
 * page throws, breaks its content policy, opens an alert or asks another origin for anything.
 */
export function useBrowser() {
  let browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser?.close());
  return async (url, { origins = [new URL(url).origin], ...options } = {}) => {
    const context = await browser.newContext(options);
    const page = await context.newPage();
    page.setDefaultTimeout(15_000);
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('dialog', (dialog) => faults.push(`dialog: ${dialog.message()}`));
    page.on('console', (line) => /Content.Security/.test(line.text()) && faults.push(line.text()));
    page.on('request', (request) => {
      if (!origins.includes(new URL(request.url()).origin)) faults.push(request.url());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const texts = (page, selector) => eventually(() => page.locator(selector).allTextContents());
export const queueUrl = (url, queue, tab = 'waiting') =>
  `${url}#${new URLSearchParams({ queue, tab })}`;
