import { clients } from '../clients/lists.mjs';
import { cluster, tls } from '../harness/servers.mjs';
import { putAndGet } from '../workloads/lists.mjs';

const capable = /^(?!fast-driver)/; // it has neither TLS nor Cluster
const crowd = { callers: 1000, goals: { rate: { floor: 3 } }, clients: capable };

export default {
  title: 'TLS and Cluster',
  clients,
  rows: [
    ...putAndGet('TLS, 1,000 callers', { ...crowd, setup: tls }),
    ...putAndGet('Cluster, 12 queues, 1,000 callers', { ...crowd, setup: cluster, queues: 12 }),
  ],
};
