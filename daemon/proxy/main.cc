// One light daemon for each host of a job that has no cluster. It hosts the logic of rankd and of
// rankctld, without their gRPC, certificates and database.
#include <span>

#include "daemon/proxy/lead.h"
#include "daemon/proxy/member.h"
#include "lib/base/core/text.h"
#include "lib/base/os/fd.h"
#include "lib/base/os/memory.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/tree/invitation.h"
#include "lib/launch/tree/lifeline.h"

namespace rankd {
namespace {

using Words = std::span<const std::string>;

Failure not_by_hand() { return fail("rankrun starts this program; it is not for use by hand"); }

Result<int> lead(Words words) {
  LeadOptions options;
  for (; !words.empty() && words.front().starts_with('-'); words = words.subspan(1)) {
    options.verbose |= words.front() == kVerboseOption;
    options.needs_gpus |= words.front() == kGpusOption;
    options.needs_nics |= words.front() == kNicsOption;
    if (words.front().starts_with(kSilenceLimitOption)) {
      options.silence_limit_ms =
          parse_number<uint32_t>(words.front().substr(kSilenceLimitOption.size())).value_or(0);
    }
    if (words.front().starts_with(kAccessOption))
      RANKD_TRY(options.access.set(words.front().substr(kAccessOption.size())));
  }
  if (words.empty()) return not_by_hand();
  options.hosts = words.front();
  options.rsh.assign(words.begin() + 1, words.end());
  return run_lead(options) ? 0 : 1;
}

Result<int> join(Words words) {
  MemberOptions options{.name = default_member_name()};
  for (; words.size() >= 2; words = words.subspan(2)) {
    if (words[0] != "--name" && words[0] != kInvitationOption) return not_by_hand();
    (words[0] == "--name" ? options.name : options.invitation_file) = words[1];
  }
  if (!words.empty()) return not_by_hand();
  RANKD_TRY(within(options.name, run_member(options)));
  return 0;
}

Result<int> run(Words words) {
  occupy_standard_fds();
  keep_freed_memory();
  prepare_to_start_hosts();
  if (!words.empty() && words.front() == kLeadCommand) return lead(words.subspan(1));
  if (!words.empty() && words.front() == kJoinCommand) return join(words.subspan(1));
  return not_by_hand();
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const rankd::Result<int> code = rankd::run(words);
  if (!code)
    fmt::print(stderr, "{}", rankd::message_line(rankd::kProxyProgram, code.error().message));
  return code.value_or(1);
}
