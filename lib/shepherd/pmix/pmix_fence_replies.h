// Works around a bug in OpenPMIx 4.2.3 to 6.1, which tells only the first waiting rank that a fence
// has failed, and tells the others that it has passed. The library's loop over the ranks overwrites
// the fence's status with the result of a call to its data store, `mark_modex_complete`.
//
// No upcall can prevent that, and the server also fails fences by itself, at a time limit or when a
// client disconnects. So the shepherd wraps `mark_modex_complete`, which is given each reply before
// the reply is sent.
#pragma once

#include "lib/base/core/result.h"

namespace rankd {

// Installs the wrapper. Call this after the server has started, and before any client connects. It
// does nothing to a release without the bug.
Result<> repair_failed_fences();

}  // namespace rankd
