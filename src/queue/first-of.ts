/** The gets of `getFirst` on one list of queues. */
import { invalid } from '../arguments';
import type { Source } from '../store/lists';
import { Consumer } from './consumer';
import { Gate } from './gate';
import type { Lane } from './lane';
import type { Taker } from './taker';

export class FirstOf {
  private readonly consumer: Consumer;

  constructor(
    private readonly lanes: readonly Lane[],
    sources: readonly Source[],
  ) {
    const [{ network, key, route }] = lanes;
    const stranger = lanes.find((lane) => lane.route.slot !== route.slot);
    if (stranger) {
      throw invalid(
        `On a Cluster, getFirst needs queues in one slot, and ${JSON.stringify(key)} and ${JSON.stringify(stranger.key)} are not. Give them one hash tag, as in "{mail}:urgent" and "{mail}:normal", or use client.work, which takes any queues.`,
      );
    }
    const gate = new Gate(network, key);
    gate.owner = this;
    gate.spans = lanes.map((lane) => lane.route);
    this.consumer = new Consumer(gate, sources);
  }

  take(taker: Taker): Promise<unknown> {
    for (const lane of this.lanes) lane.share(this.consumer);
    this.consumer.add(taker);
    return taker.promise;
  }

  close(): void {
    this.consumer.close();
  }
}
