// The lines of the controller's log that say who did what.
#pragma once

#include <string>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// "alice (uid 1000) on head", or "the resource manager lsf".
std::string name_caller(const Caller& caller);

std::string audit_submission(const Caller& caller, const Job& job);
std::string audit_spawn(const Job& job);
std::string audit_end(const v1::JobSummary& job, const v1::JobResult& result);
std::string audit_refusal(const Caller& caller, const wire::Request& request, const Error& error);

// Such as "n1 (CPUs 0-3), n2 (CPUs 0-1, GPUs 0)". A long list is cut short.
std::string describe_hosts(const v1::Allocation& allocation);

// Cuts a user's text to a length that fits a line of the log.
std::string for_log(std::string_view text);

}  // namespace rankd
