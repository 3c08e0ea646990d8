// What ThreadSanitizer must not report. It cannot see the locks and atomics of a library that was
// built without it, and takes that library's correct hand-overs between threads for races.
//
// "called_from_lib" ignores only that library's own calls of the C library. "race" drops a report
// if any frame of either access matches, so it must not name a library that calls our code.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() {
  return
      // gRPC guards its state with atomics and Abseil's futexes.
      "called_from_lib:libgrpc.so\n"
      "called_from_lib:libgpr.so\n"
      // gRPC hands that state to these.
      "called_from_lib:libabsl_status.so\n"
      "called_from_lib:libabsl_strings.so\n"
      "called_from_lib:libabsl_random_internal_pool_urbg.so\n"
      "called_from_lib:libupb.so\n"
      "called_from_lib:libssl.so\n"
      "called_from_lib:libcrypto.so\n"
      // The same for gRPC's inline code. Our completions run on the loop, with no frame of gRPC.
      "race:libgrpc.so\n"
      "race:libgrpc++.so\n"
      // Abseil builds and parses the statuses that gRPC passes between its threads.
      "race:libabsl_\n";
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
