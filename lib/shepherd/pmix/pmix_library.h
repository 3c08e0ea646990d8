// Prepares the OpenPMIx library that was loaded, which need not be the release that we were built
// with: releases 4, 5 and 6 all have the same soname.
#pragma once

#include <pmix_server.h>

#include <span>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// Whether the loaded library is a release that scripts/test-libraries runs, or a patch of one.
bool is_tested_pmix_release();

// Configures the library through environment variables. Call this before the server starts.
// `folder` is the server's own. The variables reach no rank, because a rank's environment comes
// from its job, never from this process.
void prepare_pmix_library(const std::string& folder);

// A process can start one server, once.
Result<> start_pmix_server(const pmix_server_module_t& upcalls, std::span<pmix_info_t> settings);

// Turns a PMIx status into a Result. The message is "cannot <what>" and the reason.
Result<> check_pmix(pmix_status_t status, const char* what);

}  // namespace rankd
