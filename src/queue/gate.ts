/**
 * A route that can be shut while a pop that nobody waits for is at the server. Until that pop is
 * back, it could swallow a put, or have a message that a later call should see.
 */
import type { Request } from '../redis/request';
import { Route } from '../redis/route';

/** One line for all gates, since a getFirst has a place among the calls on several lists. */
const line: [Gate, Request][] = [];

export class Gate extends Route {
  /** The gates of the lists that its requests touch. */
  spans: readonly Gate[] = [this];
  /** How often it is shut, and how many requests in the line touch its list. */
  private obstacles = 0;

  /** Whether a request would be kept by no more than `shuts` calls of `shut`. */
  isClear(shuts = 0): boolean {
    for (const gate of this.spans) if (gate.obstacles > shuts) return false;
    return true;
  }

  override send(request: Request): void {
    if (this.isClear()) return super.send(request);
    this.obstruct(1);
    line.push([this, request]);
  }

  /** `sendFirst` still passes. */
  shut(): void {
    this.obstruct(1);
  }

  reopen(): void {
    this.obstruct(-1);
    const waiting = line.splice(0);
    for (const [gate] of waiting) gate.obstruct(-1);
    for (const [gate, request] of waiting) gate.send(request);
  }

  private obstruct(change: number): void {
    this.network.work += change;
    for (const gate of this.spans) gate.obstacles += change;
  }
}
