#pragma once

namespace rankd {

// Changes settings that decide what a connection costs, and that gRPC's API does not offer. Call
// this before any use of gRPC. A change that relies on a library's internals applies only to the
// release on which it was measured, and tests/e2e/test_library_tuning.py shows that it still has
// its effect there.
void tune_libraries();

}  // namespace rankd
