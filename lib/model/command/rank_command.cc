#include "lib/model/command/rank_command.h"

#include <algorithm>
#include <iterator>

namespace rankd {
namespace {

using Texts = google::protobuf::RepeatedPtrField<std::string>;

Result<> append_expanded(std::vector<std::string>& words, const Texts& texts, Placeholders kinds,
                         const RankContext& context) {
  for (const std::string& text : texts) words.push_back(RANKD_TRY(expand(text, kinds, context)));
  return {};
}

Placeholders placeholders_of(const v1::JobSpec& spec) {
  return {.braces = spec.expand(), .task = spec.has_task() ? &spec.task() : nullptr};
}

std::string resolve(const std::string& base, const std::string& path) {
  if (path.starts_with('/')) return path;
  if (path.empty()) return base.empty() ? "/" : base;
  return base + (base.ends_with('/') ? "" : "/") + path;
}

Result<> check_for_nul(std::string_view text) {
  const size_t nul = text.find('\0');
  if (nul == std::string_view::npos) return {};
  return fail("a NUL byte follows \"{}\"; no argument, variable or path can hold one",
              text.substr(0, std::min<size_t>(nul, 40)));
}

// Checks every text that may have placeholders, and says whether any has %{port}.
Result<bool> check_texts(const v1::JobSpec& spec) {
  bool has_port = false;
  const auto check = [&](const std::string& text, Placeholders kinds) -> Result<> {
    RANKD_TRY(check_for_nul(text));
    has_port |= RANKD_TRY(check_placeholders(text, kinds));
    return {};
  };
  const auto check_all = [&](const Texts& texts, Placeholders kinds) -> Result<> {
    for (const std::string& text : texts) RANKD_TRY(check(text, kinds));
    return {};
  };
  const Placeholders kinds = placeholders_of(spec);
  RANKD_TRY(check(spec.streams().output_directory(), kinds));
  RANKD_TRY(check_all(spec.rank_environment(), {.braces = true}));
  for (const v1::App& app : spec.apps()) {
    RANKD_TRY(check_all(app.argv(), kinds));
    RANKD_TRY(check_all(app.environment(), kinds));
    RANKD_TRY(check(app.directory(), kinds));
  }
  for (const v1::RankOverride& change : spec.overrides()) {
    RANKD_TRY(check_all(change.argv(), {.braces = kinds.braces, .offset = 0, .task = kinds.task}));
    RANKD_TRY(check_all(change.wrapper(), kinds));
    RANKD_TRY(check_all(change.environment(), kinds));
  }
  return has_port;
}

Result<> check_variables(const Texts& entries) {
  for (const std::string& entry : entries) {
    if (!entry.contains('=') || entry.starts_with('=')) {
      return fail("the variable \"{}\" is not written NAME=VALUE", entry);
    }
  }
  return {};
}

Result<> check_program(const Texts& argv) {
  if (!argv.empty() && argv[0].empty()) return fail("a program's name is empty");
  return {};
}

// Checks the overrides, and returns the ranks whose program they replace.
Result<RankSet> check_overrides(const v1::JobSpec& spec, uint32_t size) {
  std::vector<IdRange> replaced;
  for (const v1::RankOverride& change : spec.overrides()) {
    const RankSet ranks = RANKD_TRY(parse_rank_selection(change.ranks(), size));
    if (ranks.empty()) return fail("an override names no rank; give a list or \"all\"");
    RANKD_TRY(check_program(change.argv()));
    RANKD_TRY(check_program(change.wrapper()));
    RANKD_TRY(check_variables(change.environment()));
    if (!change.argv().empty()) std::ranges::copy(ranks.ranges(), std::back_inserter(replaced));
  }
  std::ranges::sort(replaced);
  RankSet ranks;
  for (const IdRange& range : replaced) ranks.insert(Rank(range.first), Rank(range.last));
  return ranks;
}

// PMIx lists the names with commas between them.
Result<> check_process_set(const std::string& name) {
  if (name.empty() || name.size() > 255 || name.contains(','))
    return fail("a process set's name has 1 to 255 bytes and no comma, unlike \"{:.80}\"", name);
  return check_for_nul(name);
}

}  // namespace

Result<CommandTable> CommandTable::make(const v1::JobSpec& spec) {
  CommandTable table(spec);
  for (int index = 0; index < spec.overrides_size(); ++index) {
    const std::string& list = spec.overrides(index).ranks();
    if (list == "all") {
      table.spans_.push_back({{0, UINT32_MAX}, index});
      continue;
    }
    const std::vector<IdRange> ranges = RANKD_TRY(parse_id_ranges(list));
    for (uint64_t offset = 0; const IdRange& range : ranges) {
      table.spans_.push_back({range, index, offset});
      offset += uint64_t{range.last} - range.first + 1;
    }
  }
  return table;
}

Result<RankCommand> CommandTable::command_for(const RankContext& context) const {
  const uint32_t rank = context.rank.value;
  if (context.app >= static_cast<uint32_t>(spec_->apps_size())) {
    return fail("the job has no program {} for rank {}", context.app, rank);
  }
  const v1::App& app = spec_->apps(static_cast<int>(context.app));
  const Placeholders kinds = placeholders_of(*spec_);
  const Texts* program = &app.argv();
  Placeholders program_kinds = kinds;

  RankCommand command;
  RANKD_TRY(
      append_expanded(command.environment, spec_->rank_environment(), {.braces = true}, context));
  RANKD_TRY(append_expanded(command.environment, app.environment(), kinds, context));
  int applied = -1;  // A list may name a rank twice.
  for (const Span& span : spans_) {
    if (rank < span.ranks.first || rank > span.ranks.last || span.override_index == applied) {
      continue;
    }
    applied = span.override_index;
    const v1::RankOverride& change = spec_->overrides(applied);
    RANKD_TRY(append_expanded(command.argv, change.wrapper(), kinds, context));
    RANKD_TRY(append_expanded(command.environment, change.environment(), kinds, context));
    if (!change.argv().empty()) {
      program = &change.argv();
      program_kinds.offset = span.offset + (rank - span.ranks.first);
    }
  }
  if (program->empty()) return fail("rank {} has no program", rank);
  RANKD_TRY(append_expanded(command.argv, *program, program_kinds, context));

  command.directory =
      resolve(spec_->directory(), RANKD_TRY(expand(app.directory(), kinds, context)));
  if (const std::string& output = spec_->streams().output_directory(); !output.empty()) {
    command.output_directory =
        resolve(spec_->directory(), RANKD_TRY(expand(output, kinds, context)));
  }
  return command;
}

Result<RankCommand> command_for(const v1::JobSpec& spec, const RankContext& context) {
  return RANKD_TRY(CommandTable::make(spec)).command_for(context);
}

bool uses_port(const v1::JobSpec& spec) {
  return (spec.expand() || !spec.rank_environment().empty()) && check_texts(spec).value_or(false);
}

Result<> check_commands(const v1::JobSpec& spec, uint32_t size) {
  if (spec.apps().empty()) return fail("the job has no program");
  if (!v1::Hold_IsValid(spec.hold())) return fail("the job's hold is of no known kind");
  if (spec.name().size() > 255) return fail("a job's name has at most 255 bytes");
  RANKD_TRY(check_for_nul(spec.name()));
  RANKD_TRY(check_for_nul(spec.task().item()));
  if (spec.detached() && spec.has_preload()) return fail("a detached job has no preloaded files");
  if (spec.detached() && spec.streams().has_pty()) return fail("a detached job has no terminal");
  RANKD_TRY(check_texts(spec));
  for (const std::string& entry : spec.environment()) RANKD_TRY(check_for_nul(entry));
  RANKD_TRY(check_variables(spec.rank_environment()));
  RANKD_TRY(check_for_nul(spec.directory()));
  if (!spec.directory().empty() && !spec.directory().starts_with('/')) {
    return fail("the job's directory \"{}\" is not an absolute path", spec.directory());
  }
  RANKD_TRY(within("standard input", parse_rank_selection(spec.streams().stdin_ranks(), size)));
  RANKD_TRY(within("the ranks to show", parse_rank_selection(spec.streams().shown_ranks(), size)));

  const RankSet replaced = RANKD_TRY(check_overrides(spec, size));
  const RankSet unreplaced = *parse_rank_selection("all", size) - replaced;
  for (const v1::App& app : spec.apps()) {
    RANKD_TRY(check_program(app.argv()));
    RANKD_TRY(check_variables(app.environment()));
    for (const std::string& name : app.process_sets()) RANKD_TRY(check_process_set(name));
    if (!app.argv().empty() || unreplaced.empty()) continue;
    if (spec.overrides().empty() || spec.apps_size() > 1) return fail("a program's argv is empty");
    return fail("rank {} has no program; give it a multi-prog line, or add a line for \"*\"",
                unreplaced.front().value);
  }
  return {};
}

Result<RankSet> parse_rank_selection(std::string_view text, uint32_t size) {
  RankSet ranks;
  if (text != "all") {
    ranks = RANKD_TRY(RankSet::parse(text));
  } else if (size > 0) {
    ranks.insert(Rank(0), Rank(size - 1));
  }
  if (!ranks.empty() && ranks.back().value >= size) {
    return fail("there is no rank {} in a job of {}; ranks count from 0", ranks.back().value, size);
  }
  return ranks;
}

}  // namespace rankd
