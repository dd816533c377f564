const MAX_MARKS = 256;

/**
 * Estimates how long the last item taken had waited. A plain message has no room for a time, so
 * this remembers when the queue's tail passed certain positions.
 */
export class AgeGauge {
  /** The items up to `position`, and after the mark before, were put at about `time`. */
  private marks: { position: number; time: number }[] = [];
  private tail = 0;
  private head = 0;
  /** Puts closer together than this share a mark. It grows with the backlog's age. */
  private resolution = 1;
  age = 0;

  put(count: number, length: number, now: number): void {
    this.tail += count;
    // The length also accounts for what other programs took.
    this.head = this.tail - length;
    const last = this.marks.at(-1);
    if (last && last.position > this.head && now - last.time < this.resolution) {
      last.position = this.tail;
    } else this.marks.push({ position: this.tail, time: now });
    if (this.marks.length > MAX_MARKS) {
      this.marks = this.marks.filter(
        ({ position }, index) => index % 2 === 0 && position > this.head,
      );
      this.resolution = (2 * (now - this.marks[0].time)) / MAX_MARKS;
    }
  }

  took(count: number, now: number): void {
    this.head += count;
    while (this.marks.length > 0 && this.marks[0].position < this.head) this.marks.shift();
    this.age = this.marks.length > 0 ? now - this.marks[0].time : 0;
    if (this.marks.length <= 1) this.resolution = 1;
  }
}
