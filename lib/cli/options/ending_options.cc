// Every launcher's options for when a job ends, and with which code.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/cli/options/option_rows.h"
#include "lib/model/formats/duration.h"

namespace rankd {
namespace {

v1::Ending& ending_of(OptionUse& use) { return *use.spec().mutable_ending(); }

Result<v1::ExitPolicy> parse_exit_policy(std::string_view word) {
  if (word == "lowest-rank") return v1::EXIT_POLICY_LOWEST_RANK;
  if (word == "highest-rank") return v1::EXIT_POLICY_HIGHEST_RANK;
  if (word == "max") return v1::EXIT_POLICY_MAX;
  if (word == "or") return v1::EXIT_POLICY_OR;
  if (word == "ignore") return v1::EXIT_POLICY_IGNORE;
  return fail("\"{}\" is not lowest-rank, highest-rank, max or ignore, nor Hydra's \"or\"", word);
}

// In other launchers, the options that let a job survive a failure also keep it running after a
// non-zero exit code.
void survive_failures(v1::Ending& ending) {
  ending.set_keep_going(true);
  ending.set_kill_on_bad_exit(false);
}

// A number that is not negative, times `unit`, rounded up.
std::optional<uint64_t> parse_scaled(std::string_view text, double unit) {
  constexpr double kLargest = 0x1p62;
  double number = 0;
  const char* end = text.end();
  const auto [stop, error] = std::from_chars(text.begin(), end, number, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !(number >= 0 && number * unit < kLargest)) return {};
  // Never 0 for a small number, because 0 means no limit.
  return std::max<uint64_t>(std::llround(number * unit), number > 0 ? 1 : 0);
}

Result<uint64_t> parse_size(std::string_view text) {
  const std::string lower = to_lower(text);
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string_view unit = trim(std::string_view(lower).substr(digits));
  const size_t power = unit.empty() ? std::string::npos : std::string_view("bkmgt").find(unit[0]);
  if (power != std::string::npos &&
      (unit.size() == 1 || (power > 0 && (unit.substr(1) == "b" || unit.substr(1) == "ib")))) {
    const double bytes = std::pow(1024.0, static_cast<double>(power));
    if (const auto size = parse_scaled(lower.substr(0, digits), bytes)) return *size;
  }
  // Slurm reads a bare number as MiB and systemd as bytes, so neither is assumed.
  if (lower == "0") return 0;
  return fail("\"{}\" is not a size with a unit, such as 512M or 4G", text);
}

Result<> set_exit_policy(OptionUse& use) {
  ending_of(use).set_exit_policy(RANKD_TRY(parse_exit_policy(use.value())));
  return {};
}

Result<> set_timeout(OptionUse& use) {
  ending_of(use).set_timeout_ms(RANKD_TRY(parse_duration_ms(use.value())));
  return {};
}

Result<> set_timeout_signal(OptionUse& use) {
  const std::optional<int> signal = parse_signal(use.value());
  if (!signal) return fail("\"{:.40}\" is not a signal", use.value());
  ending_of(use).set_timeout_signal(*signal);
  return {};
}

Result<> add_forwarded_signals(OptionUse& use) {
  // These stop the job, cannot be caught, or are rankrun's own business.
  constexpr std::array kNotForwarded{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGKILL, SIGSTOP,
                                     SIGILL, SIGBUS, SIGFPE,  SIGSEGV, SIGPIPE, SIGCHLD};
  for (const std::string_view name : split(use.value(), ',')) {
    const std::optional<int> signal = parse_signal(trim(name));
    if (!signal || std::ranges::count(kNotForwarded, *signal) > 0 ||
        (*signal > SIGSYS && *signal < SIGRTMIN)) {
      return fail("\"{:.40}\" is not a signal that rankrun can pass on while the job goes on",
                  name);
    }
    use.run.forwarded_signals.push_back(*signal);
  }
  return {};
}

Result<> set_idle_timeout(OptionUse& use) {
  ending_of(use).set_idle_timeout_ms(RANKD_TRY(parse_duration_ms(use.value())));
  return {};
}

Result<> set_progress_file(OptionUse& use) {
  if (use.value().empty()) return fail("the path is empty");
  ending_of(use).set_progress_file(use.value());
  return {};
}

Result<> set_warn_signal(OptionUse& use) {
  const std::vector<std::string_view> parts = split(use.value(), '@');
  if (parts.size() != 2) return fail("\"{:.40}\" is not SIGNAL@TIME, such as USR1@5m", use.value());
  const int signal = parse_signal(parts[0]).value_or(0);
  if (signal == 0) return fail("\"{:.40}\" is not a signal", parts[0]);
  if (signal == SIGKILL || signal == SIGSTOP)
    return fail("ranks cannot catch {}, so it is no warning", signal_name(signal));
  const uint64_t before_ms = RANKD_TRY(parse_duration_ms(parts[1]));
  if (before_ms == 0) return fail("the warning must come some time before the limit");
  ending_of(use).set_warn_signal(signal);
  ending_of(use).set_warn_before_ms(before_ms);
  return {};
}

Result<> set_silence_limit(OptionUse& use) {
  const uint64_t limit_ms = RANKD_TRY(parse_duration_ms(use.value()));
  if (limit_ms < 1000 || limit_ms > uint64_t{24} * 3600 * 1000)
    return fail("\"{:.40}\" is not between a second and a day", use.value());
  use.run.silence_limit_ms = limit_ms;
  return {};
}

Result<> set_grace(OptionUse& use) {
  ending_of(use).set_grace_ms(RANKD_TRY(parse_duration_ms(use.value())));
  return {};
}

Result<> set_memory_limit(OptionUse& use) {
  use.spec().set_memory_limit_bytes(RANKD_TRY(parse_size(use.value())));
  return {};
}

Result<> set_exit_report(OptionUse& use) {
  const std::optional<ExitReport> level = parse_exit_report(use.value());
  if (!level) return fail("\"{}\" is not auto, none, histogram or all", use.value());
  use.run.exit_report = *level;
  return {};
}

Result<> set_fault_tolerance(OptionUse& use) {
  const std::string kind = to_lower(use.value());
  if (kind == "ulfm" || kind == "mpi" || kind == "yes" || kind == "true") {
    survive_failures(ending_of(use));
  } else if (kind != "no" && kind != "false") {
    return fail("\"{}\" is not ulfm, mpi or no", use.value());
  }
  return {};
}

}  // namespace

std::span<const OptionSpec> ending_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--exit-code", "POLICY",
       "The code when all ranks end normally: lowest-rank (default), highest-rank, max, or (of "
       "their bits) or ignore",
       set_exit_policy},
      {"--exit-report", "LEVEL", "What stderr gets: auto (default), none, histogram or all",
       set_exit_report},
      {"-print-all-exitcodes", "", "The same as --exit-report all",
       [](OptionUse& use) { use.run.exit_report = ExitReport::kAll; }},
      {"--kill-on-bad-exit --abort-on-failure",
       "",
       "Stop the job when a rank exits with a code other than 0",
       {kKillOnBadExit, [](OptionUse& use) { ending_of(use).set_kill_on_bad_exit(true); }},
       {.runtime_items = "error-nonzero-status abort-nonzero-status"}},
      {"--no-kill-on-bad-exit",
       "",
       "Let the other ranks go on, even where the imitated launcher would not",
       [](OptionUse& use) { ending_of(use).set_kill_on_bad_exit(false); },
       {.runtime_items = "!error-nonzero-status !abort-nonzero-status"}},
      {"--keep-going", "", "When a rank dies, tell the others and let them run",
       [](OptionUse& use) { ending_of(use).set_keep_going(true); }},
      {"--no-abort-on-failure -disable-auto-cleanup -dac --enable-recovery --continuous",
       "",
       "Both of the last two",
       [](OptionUse& use) { survive_failures(ending_of(use)); },
       {.variables = "OMPI_MCA_orte_enable_recovery PRTE_MCA_state_base_recoverable "
                     "PRTE_MCA_state_base_continuous I_MPI_FAULT_CONTINUE "
                     "I_MPI_FAULT_NODE_CONTINUE",
        .runtime_items = "recoverable continuous"}},
      {"--with-ft", "ulfm|no", "With ulfm, the same as --no-abort-on-failure", set_fault_tolerance},
      {"--timeout",
       "TIME",
       "Stop the job after this long, such as 90, 90s, 10m, 2h or 1:30:00, and exit with 124",
       set_timeout,
       {.variables = "I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT MPIEXEC_TIMEOUT",
        .runtime_items = "timeout",
        .summary = "Stop the job after a time such as 90s, 10m or 2h"}},
      {"--timeout-signal",
       "SIGNAL",
       "What the ranks get at a --timeout, before the grace period (default TERM)",
       set_timeout_signal,
       {.variables = "I_MPI_JOB_TIMEOUT_SIGNAL MPIEXEC_TIMEOUT_SIGNAL"}},
      {"--timeout-idle", "TIME",
       "Once no rank has written for this long, show the stacks, stop the job and exit with 124",
       set_idle_timeout},
      {"--progress-file", "PATH",
       "Make --timeout-idle watch this file's changes, and not the ranks' output",
       set_progress_file},
      {"--warn-signal", "SIGNAL@TIME",
       "Signal the ranks this long before the earliest time limit, be it --timeout, the site's or "
       "the scheduler's, as in USR1@5m",
       set_warn_signal},
      {"--silence-limit", "TIME",
       "How long the job's own daemons wait for a silent host before its ranks are lost (default "
       "30s)",
       set_silence_limit},
      {"--get-stack-traces",
       "",
       "Show the ranks' stacks at a --timeout, and that of a rank that crashes",
       [](OptionUse& use) { ending_of(use).set_stack_traces(true); },
       {.runtime_items = "get-stack-traces"}},
      {"--grace",
       "TIME",
       "The time between SIGTERM and SIGKILL (default 10s)",
       set_grace,
       {.variables = "OMPI_MCA_odls_base_sigkill_timeout"}},
      {"--forward-signals",
       "LIST",
       "Pass these signals on to the ranks too, as is always done with USR1, USR2 and URG",
       add_forwarded_signals,
       {.variables = "OMPI_MCA_ess_base_forward_signals OMPI_MCA_ess_hnp_forward_signals "
                     "PRTE_MCA_ess_base_forward_signals"}},
      {"--keep-daemons", "",
       "If the job succeeds, spare the processes that have left the ranks' session and closed "
       "their "

       "streams. Not on a system cluster",
       [](OptionUse& use) { ending_of(use).set_keep_daemons(true); }},
      {"--runtime-options --rtos", "LIST",
       "Open MPI 5's form of some of those: error-nonzero-status=false, recoverable, timeout=TIME",
       kRuntimeOptions},
      {"--mem-limit", "SIZE", "The most memory for the job on each node, such as 512M or 4G",
       set_memory_limit},
      {"--detach", "", "Print the job's number and leave it running on the cluster",
       [](OptionUse& use) { use.spec().set_detached(true); }},
  };
  return kRows;
}

}  // namespace rankd
