import { Effect } from '../redis/request';
import { ListQueue } from '../queue/list';

export class Queue<T, In = T> extends ListQueue<T, In> {
  async clear(): Promise<number> {
    const size = this.size();
    await this.lane.call(['LTRIM', this.name, 1, 0], Effect.Once);
    return size;
  }
}
