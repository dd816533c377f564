import { once } from 'node:events';
import { chmod, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** The size of sockaddr_un's path on macOS, less its NUL. Linux allows four bytes more. */
const MAX_SOCKET_PATH = 103;
/** Longer than an orphaned server is given to shut down before it is killed. */
const PREDECESSOR_TIMEOUT = 15_000;

/** A data folder that no other local server is using. */
export interface Folder {
  dir: string;
  /** Where the server should listen: inside a folder that only this user can enter. */
  socket: string;
  /** A temporary folder that must go when the server does. */
  scratch?: string;
  release(): Promise<void>;
}

/** Claims `wanted`, or a temporary folder. Two servers on one folder would corrupt its log. */
export async function claimFolder(wanted: string | undefined): Promise<Folder> {
  let scratch: string | undefined;
  let lock: Server | undefined;
  const makeScratch = async (): Promise<string> =>
    (scratch ??= await mkdtemp(
      join(fits(tmpdir() + '/hiqueue-XXXXXX/run') ? tmpdir() : '/tmp', 'hiqueue-'),
    ));
  const release = async (): Promise<void> => {
    lock?.close();
    if (scratch) await rm(scratch, { recursive: true, force: true });
  };

  try {
    const dir = resolve(wanted ?? (await makeScratch()));
    let run = join(dir, 'run');
    await mkdir(run, { recursive: true, mode: 0o700 });
    await chmod(run, 0o700);
    if (!fits(run)) {
      const shortcut = join(await makeScratch(), 'run');
      await symlink(run, shortcut);
      run = shortcut;
    }
    const socket = join(run, 'redis.sock');
    lock = await takeLock(join(run, 'owner.sock'), dir);
    await outwaitPredecessor(socket, dir);
    return { dir, socket, scratch, release };
  } catch (error) {
    await release();
    throw error;
  }
}

function fits(run: string): boolean {
  return Buffer.byteLength(join(run, 'redis.sock')) <= MAX_SOCKET_PATH;
}

/** The lock is a listening socket, which unlike a pid file cannot seem alive after a crash. */
async function takeLock(path: string, dir: string): Promise<Server> {
  for (let attempt = 0; ; attempt++) {
    const lock = createServer((socket) => socket.destroy()).listen(path);
    try {
      await once(lock, 'listening');
      return lock;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
      if (attempt > 0 || (await isListening(path))) throw inUse(dir);
      await rm(path, { force: true });
    }
  }
}

/** The server of an owner that was just killed may still be writing the last of its log. */
async function outwaitPredecessor(socket: string, dir: string): Promise<void> {
  const deadline = performance.now() + PREDECESSOR_TIMEOUT;
  while (await isListening(socket)) {
    if (performance.now() > deadline) throw inUse(dir);
    await sleep(50);
  }
}

async function isListening(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    // A listener whose backlog is full is still there.
    return (error as NodeJS.ErrnoException).code === 'EAGAIN';
  } finally {
    socket.destroy();
  }
}

function inUse(dir: string): Error {
  return new Error(`Another local Redis is using ${dir}. Stop it, or choose another folder.`);
}
