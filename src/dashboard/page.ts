/** The page is one constant: nothing from Redis or from a request is ever written into it. */
import { createHash } from 'node:crypto';
import type { Answer } from '../monitor';
import { script, style } from './assets';

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#5b5bd6"/><path d="M7 10v4m5-6v8m5-10v12" stroke="#fff" stroke-width="2.5" stroke-linecap="round"/></svg>`;

const hash = (text: string): string =>
  `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

export const PAGE: Answer = {
  type: 'text/html; charset=utf-8',
  body: `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hiqueue</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
<body>
<noscript>The dashboard needs JavaScript.</noscript>
<div id="app"></div>
<script>${script}</script>
</html>`,
  headers: {
    'content-security-policy': [
      "default-src 'none'",
      `script-src ${hash(script)}`,
      `style-src ${hash(style)}`,
      'img-src data:',
      "connect-src 'self'",
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'self'",
      "require-trusted-types-for 'script'",
    ].join('; '),
  },
};
