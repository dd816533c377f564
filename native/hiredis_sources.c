// hiredis as one translation unit, found through the include path. gyp cannot list sources that
// lie outside the package, as those of HIREDIS_DIR may.

// clang-format off
#include <fmacros.h>  // Sets feature macros, so it precedes every system header.
#include <alloc.c>
#include <async.c>
#include <hiredis.c>
#include <net.c>
#include <read.c>
#include <sds.c>
// clang-format on
