// Runs a few messages through a private Redis, and prints what OpenTelemetry recorded as JSON lines.
import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { connect } from 'hiqueue';
import { startLocalRedis } from 'hiqueue/local';
import { instrument } from './instrument.mjs';

// A real application has exporters here, such as OTLP's.
class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}
const reader = new OnDemandReader();
const spans = new InMemorySpanExporter();
metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }).register();

instrument();

const redis = await startLocalRedis();
const client = await connect(redis.url);
const mail = client.queue('mail', { codec: 'text' });
await mail.putMany(['first', 'second', 'flaky']);
await mail.get();
const worker = mail.work(
  async (value, { attempt }) => {
    if (value === 'flaky' && attempt === 1) throw new Error('The mail server is busy');
  },
  { backoff: 10 },
);
await new Promise((done) => worker.on('completed', ({ value }) => value === 'flaky' && done()));
await client.close();
await redis.stop();

for (const { name, attributes, status } of spans.getFinishedSpans()) {
  console.log(JSON.stringify({ span: name, status: status.code, attributes }));
}
const { resourceMetrics } = await reader.collect();
for (const { descriptor, dataPoints } of resourceMetrics.scopeMetrics[0].metrics) {
  for (const { attributes, value } of dataPoints) {
    console.log(
      JSON.stringify({ metric: descriptor.name, count: value.count ?? value, attributes }),
    );
  }
}
