// From release 4.2.3 to 6.1, OpenPMIx tells only the first waiting rank that a fence has failed,
// and tells the others that it has passed. Its loop over the ranks keeps the fence's status in the
// same variable that then takes the result of a call to its data store, `mark_modex_complete`.
//
// No upcall can prevent that, and the server also fails fences by itself, at a time limit or when a
// client goes. So the shepherd wraps that call, which is given each reply before it is sent.
#pragma once

#include "lib/base/core/result.h"

namespace rankd {

// Call it once the server has started, and before any client connects. It does nothing to a release
// that does not have the fault.
Result<> repair_failed_fences();

}  // namespace rankd
