/** Memory that all connections share. Work is admitted in turn while any of it is free. */
export class Budget {
  private used = 0;
  private readonly waiters = new Set<() => void>();
  private scheduled = false;
  private waking = false;

  constructor(private readonly limit: number) {}

  get full(): boolean {
    return this.used >= this.limit;
  }

  /** Whether something is being held up. */
  get contended(): boolean {
    return this.waiters.size > 0;
  }

  /** Whether the caller may go ahead. If not, `retry` is called when its turn comes. */
  admits(retry: () => void): boolean {
    if (!this.full && (this.waking || !this.contended)) return true;
    this.waiters.add(retry);
    return false;
  }

  charge(bytes: number): void {
    this.used += bytes;
  }

  refund(bytes: number): void {
    this.used -= bytes;
    if (this.scheduled || this.full || !this.contended) return;
    this.scheduled = true;
    queueMicrotask(() => this.wake());
  }

  private wake(): void {
    this.waking = true;
    for (const retry of this.waiters) {
      if (this.full) break;
      this.waiters.delete(retry);
      retry();
    }
    this.waking = this.scheduled = false;
  }
}
