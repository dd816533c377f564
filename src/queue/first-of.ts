/** The gets of `getFirst` on one list of queues. */
import { invalid } from '../arguments';
import { type Flushable, flushSoon } from '../redis/flush';
import { Route } from '../redis/route';
import type { Source } from '../store/lists';
import { Consumer } from './consumer';
import type { Lane } from './lane';
import type { Taker } from './taker';

export class FirstOf implements Flushable {
  flushDue = false;
  private readonly route: Route;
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
    this.route = new Route(network, key);
    this.route.owner = this;
    const routes = [this.route, ...lanes.map((lane) => lane.route)];
    this.consumer = new Consumer(this.route, sources, routes);
  }

  take(taker: Taker): Promise<unknown> {
    this.consumer.add(taker);
    // One that does not wait must not see later puts.
    if (taker.waits) flushSoon(this, this.route.busy);
    else this.flush();
    return taker.promise;
  }

  flush(): void {
    for (const lane of this.lanes) lane.flush();
    this.consumer.seal();
  }

  close(): void {
    this.consumer.close();
  }
}
