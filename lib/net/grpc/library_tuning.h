#pragma once

namespace rankd {

// Changes settings that decide what a connection costs, and that gRPC's API does not offer. Call it
// before anything else of gRPC's. What relies on a library's internals applies only to the release
// on which it was measured, and tests/e2e/test_library_tuning.py shows that it still acts there.
void tune_libraries();

}  // namespace rankd
