import type { QueueSummary } from './index';

/** Messages a second. */
export interface Rates {
  /** The change in `waiting`, which is all that can be seen of a list that no worker serves. */
  growth: number;
  completed: number;
  /** Failed attempts, whether or not they will be retried. */
  failed: number;
}

/** The rates between two summaries of one queue. */
export function ratesBetween(before: QueueSummary, after: QueueSummary): Rates {
  const seconds = Math.max(after.time - before.time, 1) / 1000;
  // A total falls when it is reset, which is not a negative rate.
  return {
    growth: (after.waiting - before.waiting) / seconds,
    completed: Math.max(after.completed - before.completed, 0) / seconds,
    failed: Math.max(after.failed - before.failed, 0) / seconds,
  };
}
