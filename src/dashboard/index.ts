export { createDashboard, type DashboardOptions } from './handler';
export { type DashboardServer, type ServerOptions, startDashboard } from './server';
