import type { Socket } from 'node:net';
import { Channel } from './channel';
import { fatalError, type Command } from './command';
import type { Hub } from './hub';
import { Outbox } from './outbox';
import { Parser } from './parser';
import { Session } from './session';

/** A body up to this size is always read, so that large uploads cannot hold up small ones. */
const SMALL_BODY = 16 * 1024;
/** How much is read ahead behind a waiting get, in order to notice a disconnect. */
const READ_AHEAD = 64 * 1024;

/** One client's socket: reads no faster than its commands are run and its replies are read. */
export class Connection {
  private readonly socket: Socket;
  private readonly parser: Parser;
  private readonly outbox: Outbox;
  private readonly session: Session;
  /** A command that is parsed and has to wait for earlier ones. */
  private deferred: Command | undefined;
  /** The inbound budget held for a body that has not been put yet. */
  private reserved = 0;
  private scheduled = false;
  private paused = false;
  private inputEnded = false;
  private closed = false;
  private finished = false;
  private evicted = false;
  /** Milliseconds, as counted by `inspect`: without a byte read, and holding memory unfinished. */
  private silent = 0;
  private uploading = 0;
  private blocked = 0;

  constructor(
    accepted: Socket,
    private readonly hub: Hub,
    private readonly onDone: () => void,
  ) {
    const channel = new Channel(accepted, (bytes, length) => this.read(bytes, length));
    const socket = (this.socket = channel.socket);
    this.parser = new Parser(hub.settings.maxItemSize, (size) => this.admit(size));
    this.outbox = new Outbox(channel, hub, () => {
      this.blocked = this.silent = 0;
      this.wake();
    });
    this.session = new Session(hub, this.outbox, this.wake);
    socket.on('end', () => {
      this.session.inputEnded();
      this.endInput();
    });
    socket.on('error', (error) => hub.settings.log('debug', `A client left: ${error.message}`));
    socket.on('close', () => {
      this.closed = true;
      this.stop();
    });
  }

  /** Whether the last reply has been handed to the kernel. */
  get answered(): boolean {
    return this.finished;
  }

  /** Reads no more and takes no more. Puts that were already read are still stored. */
  stop(): void {
    this.session.stopTaking();
    this.endInput();
  }

  destroy(): void {
    this.socket.destroy();
  }

  /** Applies the time limits. Time is counted in calls, so a pause of ours blames no client. */
  inspect(elapsed: number): void {
    const { inbound, outbound, settings } = this.hub;
    const { stallTimeout, idleTimeout } = settings;
    const atWork = this.session.running > 0 || (this.parser.hasInput && !this.outbox.blocked);
    this.silent = atWork ? 0 : this.silent + elapsed;
    this.uploading = this.reserved > 0 ? this.uploading + elapsed : 0;
    this.blocked = this.outbox.blocked ? this.blocked + elapsed : 0;

    if (this.evicted) this.destroy();
    else if (this.outbox.blocked) {
      if (this.blocked > stallTimeout && (outbound.contended || inbound.contended)) {
        this.evict();
      } else if (idleTimeout > 0 && this.silent > idleTimeout) this.evict();
    } else if (this.finished) {
      if (this.silent > stallTimeout) this.destroy();
    } else if (this.parser.inBody && this.silent > stallTimeout) {
      this.refuse('bad data chunk: fewer bytes came than were announced');
    } else if (this.parser.inBody && this.uploading > stallTimeout && inbound.contended) {
      this.refuse('the item is arriving too slowly');
    } else if (idleTimeout > 0 && this.silent > idleTimeout) this.stop();
  }

  /**
   * Closing a socket with unread input resets it, which discards the replies that the kernel still
   * holds. So the input is drained first, and the socket is closed at the next inspection.
   */
  private evict(): void {
    this.evicted = true;
    this.hub.settings.log('info', 'Disconnecting a client that does not read its replies');
    this.stop();
  }

  private read(bytes: Buffer, length: number): void {
    this.hub.counters.bytes_read += length;
    if (this.inputEnded) return;
    this.hub.turns.didRead();
    this.silent = 0;
    this.parser.feed(bytes, length);
    this.pump();
    this.parser.retain();
  }

  private refuse(reason: string): void {
    this.parser.stop();
    this.deferred = fatalError(reason);
    this.pump();
  }

  private endInput(): void {
    this.inputEnded = true;
    this.pump();
  }

  private admit(size: number): boolean {
    if (size <= SMALL_BODY) return true;
    if (!this.hub.inbound.admits(this.pump)) return false;
    this.hub.inbound.charge((this.reserved = size));
    return true;
  }

  private readonly wake = (): void => {
    if (this.scheduled) return;
    this.scheduled = true;
    this.hub.turns.afterReplies(this.pump);
  };

  private readonly pump = (): void => {
    const { parser, session } = this;
    this.scheduled = false;
    do this.startCommands();
    while (this.drain());

    const backlog = parser.unread > (session.isWaiting ? READ_AHEAD : 0) && !this.inputEnded;
    // A socket that is not being read cannot show a disconnect, so it must not be left waiting.
    if (backlog) session.hurry();
    if (backlog !== this.paused) {
      this.paused = backlog;
      if (backlog) this.socket.pause();
      else this.socket.resume();
    }
    if (this.inputEnded && !parser.hasInput && !this.deferred && this.outbox.empty) this.finish();
  };

  private startCommands(): void {
    const { parser, session, outbox } = this;
    while (!session.exclusive && outbox.hasRoom) {
      const command = this.deferred ?? parser.next();
      if (!command) return;
      this.deferred = session.start(command, parser.data) ? undefined : command;
      if (this.deferred) return;
      if (command.kind === 'put') this.unreserve();
      if (command.kind === 'answer' && command.last) this.inputEnded = true;
    }
  }

  /** Returns whether that made room for more commands. */
  private drain(): boolean {
    if (!this.closed) return this.outbox.flush();
    if (this.outbox.empty || this.session.running > 0) return false;
    this.outbox.abandon();
    return true;
  }

  private unreserve(): void {
    this.parser.dropData();
    if (this.reserved === 0) return;
    this.hub.inbound.refund(this.reserved);
    this.reserved = this.uploading = 0;
  }

  private finish(): void {
    if (!this.finished) {
      this.finished = true;
      this.parser.stop();
      this.unreserve();
      this.session.releaseOpenItems();
      this.socket.end();
    }
    if (this.closed) this.onDone();
  }
}
