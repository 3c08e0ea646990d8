// Prepares the OpenPMIx library that was loaded, which need not be the release that we were built
// with: releases 4, 5 and 6 all have the same soname.
#pragma once

#include <string>

namespace rankd {

// Call it before the server starts. `folder` is the server's own. The variables that this sets
// reach no rank, because a rank's environment comes from its job, never from this process.
void prepare_pmix_library(const std::string& folder);

}  // namespace rankd
