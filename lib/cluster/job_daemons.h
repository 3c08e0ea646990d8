// How rankrun gets daemons for one job. It runs
//
//   rankctl serve-job --host LIST [-- RSH...]
//
// with one socket as stdin and stdout. rankctl writes lines that each begin with one of the words
// below, and removes the daemons once rankrun has closed its end, or died.
#pragma once

#include <string_view>

namespace rankd {

inline constexpr const char* kServeJobCommand = "serve-job";

// Something to tell the user while they wait.
inline constexpr std::string_view kNoticeLine = "notice ";
// The last line: the path of the cluster's socket, or why there is none.
inline constexpr std::string_view kReadyLine = "ready ";
inline constexpr std::string_view kFailedLine = "failed ";

// Set for such a cluster's rankctld, which then places jobs by the rules of a standalone run.
inline constexpr const char* kOneJobVariable = "RANKD_ONE_JOB";

// How many seconds may pass with no new host joining.
inline constexpr const char* kStartTimeoutVariable = "RANKD_START_TIMEOUT";
inline constexpr int kDefaultStartTimeoutSeconds = 30;

}  // namespace rankd
