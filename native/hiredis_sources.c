// hiredis as one translation unit, found through the include path. gyp cannot list sources that
// lie outside the package, as those of HIREDIS_DIR may.

// clang-format off
#include <fmacros.h>  // Sets feature macros, so it precedes every system header.
#include <sys/socket.h>

// A child process that inherited a socket would keep it open, and a BRPOP on it would swallow a
// message. Another thread may spawn one at any time, so the flag is set as the socket is made.
#ifdef SOCK_CLOEXEC
#define socket(domain, type, protocol) socket(domain, (type) | SOCK_CLOEXEC, protocol)
#endif

#include <alloc.c>
#include <async.c>
#include <hiredis.c>
#include <net.c>
#include <read.c>
#include <sds.c>
// clang-format on
