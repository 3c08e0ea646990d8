// The placeholders that give each rank or task its own text: %{5000+rank} of --expand, %t and %o of
// a multi-prog line, and a sweep's %{item}, %{task} and columns.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// The facts about a rank that placeholders can use. An empty host, job 0 and port 0 mean "not known
// yet", as in a dry run, and their placeholders stay as written.
struct RankContext {
  Rank rank;
  uint32_t local_rank = 0;
  uint32_t size = 0;
  uint32_t local_size = 0;
  // An index into Plan.nodes.
  uint32_t node = 0;
  uint32_t app = 0;
  std::string_view host;
  JobId job;
  uint32_t port = 0;
};

// A row of a sweep's table: each value by the name of its column.
using Columns = std::map<std::string, std::string, std::less<>>;
inline constexpr size_t kLongestColumnName = 255;

// Which kinds of placeholder to replace in a text. Any other percent sign is literal.
struct Placeholders {
  // Replace %{...}, and read %%{ as a literal "%{".
  bool braces = false;
  // The value of %o. If set, %t and %% are replaced too.
  std::optional<uint64_t> offset;
  // If set, %{item} and %{task} are replaced, even without `braces`.
  const v1::Task* task = nullptr;
  // If set, %{NAME} is replaced for each column, which hides any other placeholder of that name.
  const Columns* columns = nullptr;
};

// Replaces the placeholders in one pass, so what replaces a placeholder is not read again.
Result<std::string> expand(std::string_view text, Placeholders kinds, const RankContext& context);

// Checks the text for errors that do not depend on the rank. Returns whether it uses %{port}.
Result<bool> check_placeholders(std::string_view text, Placeholders kinds);

// Replaces only the placeholders of the task and of its columns. Expanding the result without
// `columns` gives what expanding `text` with them would, so a task's hosts need not know its row.
Result<std::string> expand_for_task(std::string_view text, Placeholders kinds);

// The length of the task's or a column's placeholder with which `text` starts, or 0.
size_t match_task_placeholder(std::string_view text, Placeholders kinds);

// Escapes `text`, so that expanding the result with `kinds` gives `text` again.
std::string escape_placeholders(std::string_view text, Placeholders kinds);
inline std::string escape_braces(std::string_view text) {
  return escape_placeholders(text, {.braces = true});
}

}  // namespace rankd
