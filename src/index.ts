export {
  type AnyQueue,
  type Client,
  type ClientEvents,
  connect,
  type SharedWorkOptions,
  type Taken,
} from './client';
export type { Reply } from './engine/replies';
export { type ErrorCode, HiqueueError, PermanentError } from './errors';
export { type Codec, type CodecOption, resolveCodec } from './queue/codec';
export type { TrafficEvent } from './queue/diagnostics';
export type { PutOptions, QueueOptions } from './queue/list';
export type { WaitOptions } from './queue/waiters';
export type { Outage } from './redis/master';
export type { ConnectOptions, TlsOptions } from './redis/settings';
export type { DeadLetter } from './store/envelope';
export type { BacklogOptions, Interest } from './topic/hub';
export type { Gap } from './topic/subscriber';
export type { Subscription, SubscriptionEvents, TopicHandler } from './topic/subscription';
export type { Topic, TopicOptions } from './topic/topic';
export type { DeadLetters } from './worker/dead-letters';
export type { Delivery } from './worker/delivery';
export type { Job, JobFormat } from './worker/job-format';
export type { AddOptions, JobHandlers, Jobs, JobsOptions, NewJob } from './worker/jobs';
export type { BatchOptions, DeliveryOptions, ReserveOptions, WorkOptions } from './worker/options';
export type { Counts, Handler, Queue } from './worker/queue';
export type { WorkerEvents } from './worker/reporter';
export type { HandlerContext } from './worker/run';
export type { HandleEvent } from './worker/runner';
export type { Worker } from './worker/worker';
