// Loaded first into each Node process of a sanitizer run. It passes the sanitizer on to Node's own
// children alone: Redis has its own allocator, and a shell crashes under ThreadSanitizer.
delete process.env.LD_PRELOAD;
process.execPath = process.env.SANITIZED_NODE;
