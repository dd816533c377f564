import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { startStarling, type StarlingOptions } from 'hiqueue/starling';
import { expect, onTestFinished } from 'vitest';
import { until } from '../support/redis';

export const CLI = resolve(import.meta.dirname, '../../dist/cli/main.js');

/** A bare memcache connection. Text is latin1: one character a byte. */
export class Wire {
  input = '';
  ended = false;
  #onInput = () => {};

  constructor(readonly socket: Socket) {
    socket.setEncoding('latin1').on('error', () => {});
    socket.on('data', (text) => ((this.input += text), this.#onInput()));
    socket.on('close', () => ((this.ended = true), this.#onInput()));
  }

  send(text: string) {
    this.socket.write(text, 'latin1');
  }

  /** Everything that has arrived once `done` holds or the server has closed. */
  async readUntil(done: (input: string) => boolean) {
    while (!this.ended && !done(this.input)) await new Promise<void>((go) => (this.#onInput = go));
    const { input } = this;
    this.input = '';
    return input;
  }

  /** Sends commands and returns all their replies, which a closing `mn` marks the end of. */
  async ask(text: string) {
    this.send(`${text}mn\r\n`);
    return (await this.readUntil((input) => input.endsWith('MN\r\n'))).replace(/MN\r\n$/, '');
  }

  rest() {
    return this.readUntil(() => false);
  }

  async stats() {
    const lines = (await this.ask('stats\r\n')).matchAll(/^STAT (\S+) (\S+)\r$/gm);
    return Object.fromEntries([...lines].map(([, name, value]) => [name, Number(value)]));
  }
}

export async function dial(port: number) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return new Wire(socket);
}

export const set = (queue: string, data: string, flags = 0, expiry = 0) =>
  `set ${queue} ${flags} ${expiry} ${data.length}\r\n${data}\r\n`;

export const value = (key: string, data: string, flags = 0) =>
  `VALUE ${key} ${flags} ${data.length}\r\n${data}\r\nEND\r\n`;

/** A server in this process, with one connection to it. */
export async function serve(options: StarlingOptions) {
  const server = await startStarling({ port: 0, ...options });
  onTestFinished(() => server.close());
  return { server, port: server.port, wire: await dial(server.port) };
}

/** Resolves once the server has read this many gets. */
export const getsRead = (wire: Wire, count: number) =>
  until(async () => (await wire.stats()).cmd_get >= count);

export function scratchDirectory() {
  const dir = mkdtempSync(join(tmpdir(), 'hiqueue-starling-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Runs `hiqueue starling` on a free port, unless the arguments name another. */
export function run(args: string[], env = {}) {
  const child = spawn(process.execPath, [CLI, 'starling', '-p', '0', ...args], {
    env: { ...process.env, ...env },
  });
  const result = { child, output: '', exited: once(child, 'close').then(([code]) => code) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => (result.output += text));
  }
  onTestFinished(async () => {
    child.kill();
    await result.exited;
  });
  return result;
}

/** Runs the command and waits until it listens. */
export async function launch(args: string[], env = {}) {
  const running = run(args, env);
  await until(() => running.output.includes('Listening') || running.child.exitCode !== null);
  expect(running.output).toContain('Listening');
  const port = Number(/Listening on \S+:(\d+)/.exec(running.output)![1]);
  const url = /Redis at (\S+)\)/.exec(running.output)?.[1] ?? '';
  return Object.assign(running, { port, url, wire: await dial(port) });
}
