#include "lib/launch/starter/start_report.h"

#include <algorithm>
#include <climits>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals.h"
#include "lib/base/sets/host_list.h"
#include "lib/client/job_daemons.h"
#include "lib/model/formats/duration.h"

namespace rankd {

Result<std::chrono::seconds> start_timeout() {
  const std::string text(Environment::of_this_process().get(kStartTimeoutVariable).value_or(""));
  if (text.empty()) return std::chrono::seconds(kDefaultStartTimeoutSeconds);
  const uint64_t limit_ms = RANKD_TRY(within(kStartTimeoutVariable, parse_duration_ms(text)));
  if (limit_ms == 0) return fail("{} must be above 0", kStartTimeoutVariable);
  return std::chrono::seconds((std::min<uint64_t>(limit_ms, INT_MAX - 1000) + 999) / 1000);
}

std::string last_words(std::string_view output) {
  constexpr size_t kQuotedLines = 3;
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return trim(line).empty() || line.contains(kMemberKeyWord);
  });
  std::string words;
  for (const std::string_view line : std::span(lines).last(std::min(lines.size(), kQuotedLines))) {
    words += fmt::format("{} {:.300}", words.empty() ? ":" : " /", trim(line));
  }
  return words;
}

std::string describe_starter_exit(std::string_view program, const siginfo_t& status) {
  const std::string_view name = split(program, '/').back();
  return status.si_code == CLD_EXITED
             ? fmt::format("{} exited with code {}", name, status.si_status)
             : fmt::format("{} was killed by {}", name, signal_name(status.si_status));
}

std::string still_waiting_for(std::span<const std::string> hosts, std::string_view words) {
  return fmt::format("still waiting for {:.500}{}", compress_host_list(hosts), words);
}

Failure no_answer_from(std::span<const std::string> hosts, std::chrono::seconds limit,
                       std::string_view words) {
  return fail_as(ErrorKind::kUnavailable, "no answer from {:.500} within {} s (set {} for more){}",
                 compress_host_list(hosts), limit.count(), kStartTimeoutVariable, words);
}

Failure cannot_start_on(std::span<const std::string> hosts, std::string_view why) {
  return fail_as(ErrorKind::kUnavailable, "cannot start a daemon on {}: {}",
                 compress_host_list(hosts), why);
}

Result<std::string> choose_shared_file() {
  const std::string home(Environment::of_this_process().get("HOME").value_or(""));
  if (!home.starts_with('/')) return fail("the starter passes no stdin, so $HOME must be set");
  return fmt::format("{}/.rankd-{}", home, random_hex(8));
}

}  // namespace rankd
