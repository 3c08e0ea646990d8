// The options for what each rank runs, and with which limits.
#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/cli/options/option_rows.h"
#include "lib/cli/options/program_list.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

Result<> add_overrides(const Result<std::vector<v1::RankOverride>>& changes, v1::JobSpec& spec) {
  if (!changes) return Failure(changes.error());
  spec.mutable_overrides()->Add(changes->begin(), changes->end());
  return {};
}

Result<> add_wrapper(std::string_view text, v1::JobSpec& spec) {
  *spec.add_overrides() = RANKD_TRY(parse_wrap(text));
  return {};
}

Result<> add_tools_from_file(OptionUse& use) {
  return add_overrides(read_gtool_file(RANKD_TRY(TextFile::read(use.value()))), use.spec());
}

Result<> add_rank_env(std::string_view text, v1::JobSpec& spec) {
  const size_t colon = text.find(':');
  const std::string_view entry = text.substr(colon + 1);
  if (colon == std::string_view::npos || !entry.contains('=') || entry.starts_with('=')) {
    return fail("\"{}\" is not RANKS:NAME=VALUE, such as 0-3:DEBUG=1", text);
  }
  v1::RankOverride change = RANKD_TRY(override_for(text.substr(0, colon)));
  change.add_environment(std::string(entry));
  *spec.add_overrides() = std::move(change);
  return {};
}

Result<> set_umask(OptionUse& use) {
  const std::optional<uint32_t> mask = parse_number<uint32_t>(use.value(), 8);
  if (!mask || *mask > 0777) return fail("\"{}\" is not an octal mask such as 022", use.value());
  use.spec().set_umask(*mask);
  return {};
}

Result<> set_universe_size(OptionUse& use) {
  const std::string word = to_lower(use.value());
  const bool is_default = word == "system" || word == "infinite";
  use.spec().set_universe_size(is_default ? 0 : RANKD_TRY(parse_count(use.value(), 1, kMaxRanks)));
  return {};
}

void choose_limits(std::string_view list, Invocation& run) {
  run.limits.emplace();
  for (const std::string_view name : split(list, ',')) run.limits->push_back(to_lower(trim(name)));
  if (run.limits->front() == "all") run.limits.reset();
}

}  // namespace

std::span<const OptionSpec> program_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--app -configfile", "FILE", "Read the programs from FILE, with their options, one a line",
       kAppFile},
      {"--multi-prog", "FILE", "Read each rank's command from FILE's \"RANKS program args\" lines",
       kMultiProg},
      {"--expand", "", "Replace %{5000+rank}, %{host}, %{port} and the like for each rank",
       [](OptionUse& use) { use.spec().set_expand(true); }},
      {"--wrap", "RANKS:COMMAND", "Put COMMAND before these ranks' program",
       [](OptionUse& use) { return add_wrapper(use.value(), use.spec()); }},
      {"-gtool",
       "COMMAND:RANKS;...",
       "Intel MPI's form of --wrap",
       [](OptionUse& use) { return add_overrides(parse_gtool(use.value()), use.spec()); },
       {.variables = "I_MPI_GTOOL"}},
      {"-gtoolfile", "FILE", "Read what -gtool takes from FILE, a tool on each line",
       add_tools_from_file},
      {"--exec-agent",
       "COMMAND",
       "The same as --wrap all:COMMAND",
       [](OptionUse& use) { return add_wrapper("all:" + use.value(), use.spec()); },
       {.variables = "OMPI_MCA_orte_fork_agent PRTE_MCA_odls_base_exec_agent",
        .runtime_items = "exec-agent"}},
      {"--rank-env", "RANKS:NAME=VALUE", "Set a variable for these ranks",
       [](OptionUse& use) { return add_rank_env(use.value(), use.spec()); }},
      {"-umask -gumask", "OCTAL", "The ranks' umask, in place of the caller's", set_umask},
      {"--rlimits", "NAMES|all|none", "Which of the caller's resource limits the ranks get",
       [](OptionUse& use) { choose_limits(use.value(), use.run); }},
      {"-usize",
       "N",
       "MPI_UNIVERSE_SIZE (default, or with SYSTEM or INFINITE: the slots)",
       set_universe_size,
       {.variables = "MPIEXEC_UNIVERSE_SIZE"}},
      {"--pset",
       "NAME",
       "Put this program's ranks in a process set, for MPI Sessions",
       [](OptionUse& use) { use.program.process_sets.push_back(to_valid_utf8(use.value())); },
       {.per_program = true}},
  };
  return kRows;
}

}  // namespace rankd
