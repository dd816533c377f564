/** The checker: what happened to each message of one queue, set against docs/guarantees.md. */

export type PutOutcome = 'stored' | 'OUTCOME_UNKNOWN' | 'NOT_SENT';

export interface Promises {
  /** Messages come out in the order of their puts. */
  ordered: boolean;
}

/** Messages are the numbers from 0, in the order of their puts. */
export class Accounts {
  readonly puts: (PutOutcome | undefined)[] = [];
  /** How many messages the consumers have been told they may have lost. */
  reportedLost = 0;
  /** How many messages the consumers have been told may come again. */
  reportedRepeats = 0;
  /** Errors that no fault should cause. */
  readonly surprises: string[] = [];
  private readonly deliveries: number[] = [];
  /** Delivered at a time when the guarantees allow a repeat. */
  private readonly repeatable = new Set<number>();

  constructor(private readonly promises: Promises) {}

  nextMessage() {
    return this.puts.push(undefined) - 1;
  }

  delivered(message: number, mayRepeat: boolean) {
    this.deliveries.push(message);
    if (mayRepeat) this.repeatable.add(message);
  }

  audit() {
    const breaches = [...this.surprises];
    const seen = new Set<number>();
    const doubled: number[] = [];
    let latest = -1;
    for (const message of this.deliveries) {
      const put = this.puts[message];
      if (seen.has(message)) doubled.push(message);
      else if (put === undefined) breaches.push(`${message} was never put`);
      else if (put === 'NOT_SENT') breaches.push(`${message} was NOT_SENT, yet it arrived`);
      else if (put === 'stored' && this.promises.ordered && !this.repeatable.has(message)) {
        if (message < latest) breaches.push(`${message} came after ${latest}`);
        latest = Math.max(latest, message);
      }
      seen.add(message);
    }

    const having = (outcome?: PutOutcome) =>
      [...this.puts.keys()].filter((message) => this.puts[message] === outcome);
    const missing = having('stored').filter((message) => !seen.has(message));
    const unexcused = doubled.filter((message) => !this.repeatable.has(message));
    const limit = (what: string, messages: number[], allowed: number) => {
      if (messages.length <= allowed) return;
      breaches.push(`${messages.length} ${what}, ${allowed} reported: ${messages.slice(0, 20)}`);
    };
    limit('missing', missing, this.reportedLost);
    limit('doubled', unexcused, this.reportedRepeats);
    limit('unsettled', having(undefined), 0);

    const totals = {
      stored: having('stored').length,
      unknown: having('OUTCOME_UNKNOWN').length,
      notSent: having('NOT_SENT').length,
      missing: missing.length,
      reportedLost: this.reportedLost,
      doubled: doubled.length,
    };
    return { breaches: breaches.slice(0, 20), totals };
  }
}
