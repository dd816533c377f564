/** Memory that all connections share. Work is admitted in turn while any of it is free. */
export class Budget {
  private used = 0;
  private readonly waiters = new Set<() => void>();
  private scheduled = false;
  /** The next to ask is a waiter whose turn has come. */
  private inviting = false;

  constructor(private readonly limit: number) {}

  get full(): boolean {
    return this.used >= this.limit;
  }

  /** Whether something is being held up. */
  get contended(): boolean {
    return this.waiters.size > 0;
  }

  /** Whether the caller may go ahead. If not, `retry` is called in its turn, and asks again at once. */
  admits(retry: () => void): boolean {
    const admitted = this.inviting || !(this.full || this.contended);
    this.inviting = false;
    if (!admitted) this.waiters.add(retry);
    return admitted;
  }

  charge(bytes: number): void {
    this.used += bytes;
  }

  refund(bytes: number): void {
    this.used -= bytes;
    if (this.scheduled || this.full || !this.contended) return;
    this.scheduled = true;
    queueMicrotask(() => {
      while (!this.full && this.contended) this.admitOne();
      this.scheduled = false;
    });
  }

  /** Lets the longest waiter in, whether or not there is room. */
  admitOne(): void {
    const [retry] = this.waiters;
    if (!this.waiters.delete(retry)) return;
    this.inviting = true;
    retry();
    this.inviting = false;
  }
}
