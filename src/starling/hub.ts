import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../index';
import { Budget } from './budget';
import { Clock } from './clock';
import { Lane } from './lane';
import { Statistics } from './stats';
import { Turns } from './turns';

export type Log = (level: 'error' | 'info' | 'debug', message: string) => void;

export interface Settings {
  maxItemSize: number;
  idleTimeout: number;
  stallTimeout: number;
  log: Log;
}

const MIB = 1024 * 1024;
/** After this many new names, the lanes that were not used meanwhile are forgotten. */
const LANE_GENERATION = 10_000;
const REPORT_INTERVAL = 1000;
/** Between one queue and the next, so that thousands of them cost little. */
const RECOVERY_PAUSE = 10;

/** What all connections share. */
export class Hub {
  /** Requests that were read and not yet answered, with their items. */
  readonly inbound = new Budget(64 * MIB);
  /** Items that were fetched and not yet written. Apart, so that neither can starve the other. */
  readonly outbound = new Budget(64 * MIB);
  readonly turns = new Turns();
  readonly statistics = new Statistics(this);
  readonly clock: Clock;
  /** By the name as it is spelled in the protocol. */
  readonly lanes = new Map<string, Lane>();
  readonly startedAt = performance.now();
  /** Named and ordered as `stats` reports them. */
  readonly counters = {
    total_items: 0,
    curr_connections: 0,
    total_connections: 0,
    cmd_get: 0,
    cmd_set: 0,
    get_hits: 0,
    get_misses: 0,
    bytes_read: 0,
    bytes_written: 0,
  };

  private created = 0;
  private lastReport = { message: '', time: 0 };

  constructor(
    readonly client: Client,
    readonly settings: Settings,
  ) {
    this.clock = new Clock(client);
  }

  lane(key: string): Lane {
    let lane = this.lanes.get(key);
    if (!lane) {
      if (++this.created % LANE_GENERATION === 0) this.forgetUnused();
      const name = Buffer.from(key, 'latin1');
      lane = new Lane(this.client.queue(name.toString()), this);
      // A copy, because the key is a slice that would keep its whole line alive.
      this.lanes.set(name.toString('latin1'), lane);
    }
    lane.touched = true;
    return lane;
  }

  /** Returns to their lists the items that were open when a server died. */
  async recover(signal: AbortSignal): Promise<void> {
    for (const lane of [...this.lanes.values()]) {
      if (!lane.hadListReaders()) continue;
      await lane.queue.recover().catch((error) => this.report('Items were not recovered', error));
      await sleep(RECOVERY_PAUSE, undefined, { signal });
    }
  }

  /** Logs a failure, though not for each of the many requests that it hit. Returns its cause. */
  report(what: string, error: unknown): string {
    const cause = error instanceof Error ? error.message : String(error);
    const message = `${what}: ${cause}`;
    const time = performance.now();
    if (message !== this.lastReport.message || time - this.lastReport.time > REPORT_INTERVAL) {
      this.lastReport = { message, time };
      this.settings.log('error', message);
    }
    return cause;
  }

  private forgetUnused(): void {
    for (const [key, lane] of this.lanes) {
      if (!lane.touched && lane.idle) this.lanes.delete(key);
      lane.touched = false;
    }
  }
}
