#include <cstdlib>

#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/program_list.h"
#include "lib/model/command/rank_command.h"
#include "tests/fuzz/targets.h"

namespace rankd {
namespace {

// Once a spec has passed its check, only arithmetic can fail for a rank.
void run_ranks(const std::vector<v1::RankOverride>& changes, bool has_program) {
  constexpr uint32_t kSize = 4;
  v1::JobSpec spec;
  spec.add_apps();
  if (has_program) spec.mutable_apps(0)->add_argv("app");
  for (const v1::RankOverride& change : changes) *spec.add_overrides() = change;
  for (const bool expand : {false, true}) {
    spec.set_expand(expand);
    if (!check_commands(spec, kSize)) continue;
    for (Rank rank; rank.value < kSize; ++rank.value) {
      const Result<RankCommand> command = command_for(spec, {.rank = rank, .size = kSize});
      if (command ? command->argv.empty() : !expand) std::abort();
    }
  }
}

}  // namespace

void fuzz_commands(std::string_view text) {
  const TextFile file("file", std::string(text));
  for (const Segment& program :
       read_app_file(file, {}, kRankrunProfile).value_or(std::vector<Segment>())) {
    if (program.argv.empty()) std::abort();
  }
  if (const auto lines = read_multi_prog(file)) run_ranks(*lines, false);
  if (const auto wrappers = parse_gtool(text)) run_ranks(*wrappers, true);
  if (const auto wrapper = parse_wrap(text)) run_ranks({*wrapper}, true);

  const Placeholders braces{.braces = true};
  if (expand(text, braces, {.rank = Rank(3)}) && !check_placeholders(text, braces)) std::abort();
  if (expand(escape_braces(text), braces, {}).value() != text) std::abort();
}

}  // namespace rankd
