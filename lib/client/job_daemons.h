// How rankrun gets daemons for one job. It runs
//
//   rankd-proxy lead [--verbose] [--gpus] [--nics] [--silence-limit=MS] [--access=SETTING]... LIST
//   [RSH...]
//
// with one socket as stdin and stdout. A host of LIST may be written USER@HOST/PORT, with the user
// and the port that ssh is to use. The proxy writes lines that each begin with one of the words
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

inline constexpr const char* kProxyProgram = "rankd-proxy";
inline constexpr const char* kLeadCommand = "lead";
inline constexpr const char* kVerboseOption = "--verbose";
// Without it the hosts do not look for their GPUs, which is slow.
inline constexpr const char* kGpusOption = "--gpus";
// The same for their network cards.
inline constexpr const char* kNicsOption = "--nics";
// How many milliseconds a host may be silent follows.
inline constexpr std::string_view kSilenceLimitOption = "--silence-limit=";
// One of HostAccess::to_words() follows.
inline constexpr std::string_view kAccessOption = "--access=";

// As the first word of RSH, it stands for the scheduler's starter or ssh, whichever is right.
inline constexpr std::string_view kDefaultStarter = "-";

// `rankctl relay-signals` keeps a small step in the Slurm job, for as long as its stdin is open. It
// writes a line with the number of each signal that Slurm sends to the job's steps.
inline constexpr const char* kRelayCommand = "relay-signals";
inline constexpr std::array kRelayedSignals{SIGUSR1, SIGUSR2, SIGURG, SIGHUP,
                                            SIGINT,  SIGQUIT, SIGTERM};

// Something to tell the user while they wait.
inline constexpr std::string_view kNoticeLine = "notice ";
// The last line: the path of the cluster's socket, or why there is none.
inline constexpr std::string_view kReadyLine = "ready ";
inline constexpr std::string_view kFailedLine = "failed ";

// Set for a daemon that ssh or a scheduler has started: the names of the variables that it got from
// that starter, with spaces between them. Its ranks begin with those.
inline constexpr const char* kStarterVariables = "RANKD_STARTER_VARIABLES";

// How much time may pass with no new host joining.
inline constexpr const char* kStartTimeoutVariable = "RANKD_START_TIMEOUT";
inline constexpr int kDefaultStartTimeoutSeconds = 30;

// How many others each host logs in to.
inline constexpr const char* kStartFanoutVariable = "RANKD_START_FANOUT";
inline constexpr size_t kDefaultStartFanout = 32;

}  // namespace rankd
