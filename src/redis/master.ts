/** One master: the link that all its queues share, and its pool of blocking connections. */
import type { HiqueueError } from '../errors';
import type { Connection } from './connection';
import { Link } from './link';
import { Pool } from './pool';
import type { Settings } from './settings';

export interface Outage {
  address: string;
  error: HiqueueError;
  /** Gets that were waiting on this server. They carry on. */
  waiting: number;
}

export interface MasterEvents {
  onDown(outage: Outage): void;
  onUp(address: string): void;
  /** Calls that were held may be able to go now. */
  onChange(): void;
}

export class Master {
  readonly link: Link;
  readonly pool: Pool;
  /** Set from a failure until the server answers again. */
  error: HiqueueError | undefined;
  private closed = false;

  constructor(
    /** Changes if `dial` follows a failover. */
    public address: string,
    readonly dial: () => Promise<Connection>,
    private readonly events: MasterEvents,
    settings: Settings,
  ) {
    const onUp = (connection: Connection): void => {
      connection.onRoom = () => events.onChange();
      this.address = connection.address;
      this.markUp();
      events.onChange();
    };
    this.link = new Link({ dial, onUp, onDown: (e) => this.markDown(e) }, settings.maxBackoff);
    this.pool = new Pool(dial, (error) => this.onBlockedLoss(error), settings.pool);
  }

  /** For a server that is no longer the master. */
  reconnect(reason: string): void {
    this.link.replace(reason);
    this.pool.distrust();
  }

  close(reason: string): void {
    this.closed = true;
    this.link.close(reason);
    this.pool.clear(reason);
  }

  markDown(error: HiqueueError): void {
    const first = this.error === undefined;
    this.error = error;
    this.pool.distrust();
    if (!first || this.closed) return;
    this.events.onDown({ address: this.address, error, waiting: this.pool.waiting });
  }

  private markUp(): void {
    if (this.error === undefined) return;
    this.error = undefined;
    this.events.onUp(this.address);
  }

  /** The shared link may well be dead too; if it is not, the outage is over at once. */
  private onBlockedLoss(error: HiqueueError): void {
    this.markDown(error);
    const shared = this.link.connection;
    const settle = (): void => {
      if (shared === this.link.connection) this.markUp();
    };
    shared?.call(['PING']).then(settle, settle);
  }
}
