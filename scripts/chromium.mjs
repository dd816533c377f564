// Starts the system's Chromium, for the dashboard's tests, benchmark and screenshot.
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

export function launchChromium() {
  const onPath = () => execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' });
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath().trim() });
}
