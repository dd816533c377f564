import { type QueueSummary, type Rates, ratesBetween } from '../admin';
import type { Snapshot } from '../monitor';
import { longestGap } from './protocol';

/** Rates over about one refresh, however many pages are asking and however close together. */
export class RateMeter {
  #time = -Infinity;
  #before = new Map<string, QueueSummary>();
  #rates = new Map<string, Rates | undefined>();

  constructor(private readonly refresh: number) {}

  update({ time, queues }: Snapshot): ReadonlyMap<string, Rates | undefined> {
    const gap = Math.abs(time - this.#time);
    if (gap < this.refresh * 0.9) return this.#rates;
    if (gap > longestGap(this.refresh)) this.#before.clear();
    this.#rates = new Map(
      queues.map((queue) => {
        const before = this.#before.get(queue.name);
        return [queue.name, before && ratesBetween(before, queue)];
      }),
    );
    this.#before = new Map(queues.map((queue) => [queue.name, queue]));
    this.#time = time;
    return this.#rates;
  }
}
