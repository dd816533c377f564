import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Starts a program whose REDIS_URL is `url`, and kills it when the test ends. */
export function launch(url: string, file: string, args: string[], env = {}) {
  const child = spawn(file, args, { env: { ...process.env, REDIS_URL: url, ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const chunks: Buffer[] = [];
  const output = {
    get bytes() {
      return Buffer.concat(chunks);
    },
    get stdout() {
      return this.bytes.toString();
    },
    get json() {
      return this.stdout
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    },
    stderr: '',
    code: null as number | null,
  };
  child.stdout.on('data', (chunk) => chunks.push(chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  child.stdin.on('error', () => {});
  const done = once(child, 'close').then(([code]) => Object.assign(output, { code }));
  return { child, output, done };
}

/** The command line, pointed at a server that the test started. */
export function cliFor(server: { url: string }) {
  const start = (args: string[], env = {}) =>
    launch(server.url, process.execPath, [MAIN, ...args], env);
  return {
    start,
    run(args: string[], input?: string | Buffer) {
      const { child, done } = start(args);
      child.stdin.end(input);
      return done;
    },
    /** Runs a line of bash in which `hiqueue` is the command. */
    shell(line: string) {
      const script = `hiqueue() { "$NODE" "$MAIN" "$@"; }; set -o pipefail; ${line}`;
      return launch(server.url, 'bash', ['-c', script], { NODE: process.execPath, MAIN }).done;
    },
    /** Runs on a pseudo-terminal from util-linux's `script`; `words` are read by a shell. */
    terminal(words: string, before = 'exec') {
      const line = `stty cols 120 rows 20; ${before} "$NODE" "$MAIN" ${words}`;
      const env = { NODE: process.execPath, MAIN, SHELL: '/bin/sh' };
      return launch(server.url, 'script', ['-qec', line, '/dev/null'], env);
    },
  };
}

export function tempFile(name: string, content: string | Buffer = '', mode?: number) {
  const dir = mkdtempSync(join(tmpdir(), 'hiqueue-cli-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  writeFileSync(join(dir, name), content, { mode });
  return join(dir, name);
}

export const numbered = (count: number) => Array.from({ length: count }, (_, n) => `message ${n}`);
export const asLines = (messages: string[]) => messages.map((message) => `${message}\n`).join('');
