// How rankrun gets daemons for one job. It runs
//
//   rankctl serve-job --host LIST [--verbose] [-- RSH...]
//
// with one socket as stdin and stdout. A host of LIST may be written USER@HOST/PORT, with the user
// and the port that ssh is to use. rankctl writes lines that each begin with one of the words
// below, and removes the daemons once rankrun has closed its end, or died.
#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <string>
#include <string_view>

namespace rankd {

// Takes a line for the user, without a newline, while daemons start or end.
using Notice = std::function<void(const std::string& line)>;

inline constexpr const char* kServeJobCommand = "serve-job";

// As the first word of RSH, it stands for the scheduler's starter or ssh, whichever is right.
inline constexpr std::string_view kDefaultStarter = "-";

// `rankctl relay-signals` keeps a small step in the Slurm job, for as long as its stdin is open. It
// writes a line with the number of each signal that Slurm sends to the job's steps.
inline constexpr const char* kRelayCommand = "relay-signals";
inline constexpr std::array kRelayedSignals{SIGUSR1, SIGUSR2, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

// Something to tell the user while they wait.
inline constexpr std::string_view kNoticeLine = "notice ";
// The last line: the path of the cluster's socket, or why there is none.
inline constexpr std::string_view kReadyLine = "ready ";
inline constexpr std::string_view kFailedLine = "failed ";

// Set for such a cluster's rankctld, which then places jobs by the rules of a standalone run.
// The value is rankrun's pid, from which the jobs are numbered.
inline constexpr const char* kOneJobVariable = "RANKD_ONE_JOB";

// Set for a rankd that ssh or a scheduler has started: the names of the variables that it got from
// that starter, with spaces between them. Its ranks begin with those.
inline constexpr const char* kStarterVariables = "RANKD_STARTER_VARIABLES";

// How much time may pass with no new host joining.
inline constexpr const char* kStartTimeoutVariable = "RANKD_START_TIMEOUT";
inline constexpr int kDefaultStartTimeoutSeconds = 30;

}  // namespace rankd
