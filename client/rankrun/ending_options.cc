#include "client/rankrun/ending_options.h"

#include "lib/base/text.h"
#include "lib/formats/duration.h"

namespace rankd {
namespace {

Result<v1::ExitPolicy> parse_exit_policy(std::string_view word) {
  if (word == "lowest-rank") return v1::EXIT_POLICY_LOWEST_RANK;
  if (word == "highest-rank") return v1::EXIT_POLICY_HIGHEST_RANK;
  if (word == "max") return v1::EXIT_POLICY_MAX;
  if (word == "or") return v1::EXIT_POLICY_OR;
  if (word == "ignore") return v1::EXIT_POLICY_IGNORE;
  return fail("\"{}\" is not lowest-rank, highest-rank, max or ignore, nor Hydra's \"or\"", word);
}

// The other launchers' ways to let a job survive all stop it for no exit code either.
void survive_failures(v1::Ending& ending) {
  ending.set_keep_going(true);
  ending.set_kill_on_bad_exit(false);
}

}  // namespace

Result<> apply_ending_option(const GivenOption& option, v1::Ending& ending) {
  const std::string_view name = option.name;
  const std::string value = option.values.empty() ? "" : option.values[0];
  if (name == "exit-code") ending.set_exit_policy(RANKD_TRY(parse_exit_policy(value)));
  if (name == "timeout") ending.set_timeout_ms(RANKD_TRY(parse_duration_ms(value)));
  if (name == "grace") ending.set_grace_ms(RANKD_TRY(parse_duration_ms(value)));
  if (name == "kill-on-bad-exit") ending.set_kill_on_bad_exit(true);
  if (name == "no-kill-on-bad-exit") ending.set_kill_on_bad_exit(false);
  if (name == "keep-going") ending.set_keep_going(true);
  if (name == "no-abort-on-failure") survive_failures(ending);
  if (name == "with-ft") {
    const std::string kind = to_lower(value);
    if (kind == "ulfm" || kind == "mpi" || kind == "yes" || kind == "true") {
      survive_failures(ending);
    } else if (kind != "no" && kind != "false") {
      return fail("\"{}\" is not ulfm, mpi or no", value);
    }
  }
  return {};
}

}  // namespace rankd
