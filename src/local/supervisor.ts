import { spawn } from 'node:child_process';

/**
 * Becomes the server, after leaving behind a watcher that waits for standard input to close. The
 * kernel closes it however the parent ends, so the server cannot outlive even a SIGKILL. The
 * server leads the watcher's process group, so its pid is not reused while the watcher lives.
 *
 * $1 is a folder to remove afterwards, or empty. The rest are the server's arguments.
 */
const LAUNCHER = `
server=$(command -v redis-server || command -v valkey-server) || exit 127
scratch=$1
shift
umask 077
exec 3<&0
(
  read -r _ <&3
  kill -s TERM $$
  kill -s CONT $$
  tenths=0
  while [ $tenths -lt 100 ] && kill -0 $$; do sleep 0.1; tenths=$((tenths + 1)); done
  kill -s KILL $$
  [ -z "$scratch" ] || rm -rf -- "$scratch"
  kill -s KILL 0
) >/dev/null 2>&1 &
exec "$server" "$@" </dev/null 3<&-
`;
const NOT_FOUND = 127;

/** Logged once the data is loaded. A Sentinel has no data, and logs its id instead. */
const READY = /ready to accept connections|Sentinel ID is/i;
const LOG_TAIL = 2000;

export interface Supervised {
  pid: number;
  exited: Promise<void>;
  /** Asks the server to shut down, and kills it if it has not within ten seconds. */
  terminate(): void;
}

/** Starts a server that logs to standard output, and resolves once it is ready for commands. */
export function supervise(args: string[], scratch = ''): Promise<Supervised> {
  // Detached, so that Ctrl-C reaches the parent alone, which can then finish its work first.
  const child = spawn('/bin/sh', ['-c', LAUNCHER, 'hiqueue-local', scratch, ...args], {
    detached: true,
  });
  const exited = new Promise<void>((resolve) => child.once('close', () => resolve()));

  return new Promise((resolve, reject) => {
    let log = '';
    const read = (text: string): void => {
      log += text;
      if (READY.test(log)) {
        resolve({ pid: child.pid!, exited, terminate: () => child.stdin.destroy() });
      }
      log = log.slice(-LOG_TAIL);
    };
    child.once('error', reject);
    child.stdout.setEncoding('utf8').on('data', read);
    child.stderr.setEncoding('utf8').on('data', read);
    child.once('close', (code, signal) => {
      const ending = signal ?? `exit code ${code}`;
      const failure = `The local Redis ended before it was ready (${ending}):\n${log.trim()}`;
      reject(new Error(code === NOT_FOUND ? notInstalled() : failure));
    });
  });
}

function notInstalled(): string {
  const remedy =
    process.platform === 'darwin'
      ? '"brew install redis"'
      : '"sudo apt-get install redis-server" (Debian, Ubuntu), "sudo dnf install valkey" ' +
        '(Fedora) or "apk add redis" (Alpine)';
  return `Neither redis-server nor valkey-server is on PATH. Install one with ${remedy}.`;
}
