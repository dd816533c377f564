// The engines below the client: a wire, and a peer whose every byte the test chooses.
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { loadAddon } from '../../dist/engine/addon.js';
import { selectEngine } from '../../dist/engine/select.js';

export const addon = loadAddon();
if (typeof addon === 'string') throw new Error(addon);

export const engines = {
  js: selectEngine('js', 'auto').engine,
  native: selectEngine('native', 'auto').engine,
  thread: selectEngine('native', 'thread').engine,
};
export type Mode = keyof typeof engines;
export const MODES = Object.keys(engines) as Mode[];

/** Values that compare quickly, and print legibly. */
function plain(value) {
  if (Buffer.isBuffer(value)) return { bulk: value.toString('latin1') };
  if (value instanceof Error) return { error: value.message };
  return Array.isArray(value) ? value.map(plain) : value;
}

export function valuesOf(replies) {
  const values: unknown[] = [];
  for (let at = 0; at < replies.end; at = replies.after(at)) values.push(plain(replies.value(at)));
  return values;
}

/** A wire to a loopback port or a Unix socket, with a record of all that its listener is told. */
export function openWire(mode: Mode, place: number | string, hooks = {}) {
  const target =
    typeof place === 'number' ? { address: '127.0.0.1', port: place } : { address: place, port: 0 };
  const seen = { opens: 0, values: [] as unknown[], closures: [] as unknown[] };
  let onOpen, onClose;
  const opened = new Promise((resolve) => (onOpen = resolve));
  const closed = new Promise((resolve) => (onClose = resolve));
  const wire = engines[mode].open(target, {
    onOpen() {
      seen.opens++;
      onOpen();
      hooks.onOpen?.(wire);
    },
    onReplies(replies) {
      for (const value of valuesOf(replies)) seen.values.push(value);
      hooks.onReplies?.(wire);
    },
    onClose(closure) {
      seen.closures.push(closure);
      onClose(closure);
      hooks.onClose?.(wire);
    },
  });
  onTestFinished(() => wire.destroy());
  const write = (bytes: Buffer | string) => {
    const copy = Buffer.from(bytes);
    return wire.write(copy, 0, copy.length);
  };
  return { wire, write, seen, opened, closed };
}

/** Listens on a loopback port until the test ends, and returns the port. */
export async function startPeer(onSocket: (socket: Socket) => void) {
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    onSocket(socket);
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port as number;
}

/** Polls without letting the event loop turn. */
export function blockUntil(predicate: () => unknown, timeout = 15_000) {
  const deadline = performance.now() + timeout;
  while (!predicate() && performance.now() < deadline) block(2);
  return Boolean(predicate());
}

export function block(milliseconds: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}
