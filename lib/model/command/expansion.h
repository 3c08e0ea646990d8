// The placeholders that give each rank its own text: %{5000+rank} of --expand, and %t and %o of a
// multi-prog line.
#pragma once

#include <cstdint>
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

// Which kinds of placeholder to replace in a text. Any other percent sign is literal.
struct Placeholders {
  // Replace %{...}, and read %%{ as a literal "%{".
  bool braces = false;
  // The value of %o. If set, %t and %% are replaced too.
  std::optional<uint64_t> offset;
  // If set, %{item} and %{task} are replaced, even without `braces`.
  const v1::Task* task = nullptr;
};

// Replaces the placeholders in one pass, so what replaces a placeholder is not read again.
Result<std::string> expand(std::string_view text, Placeholders kinds, const RankContext& context);

// Checks the text for errors that do not depend on the rank. Returns whether it uses %{port}.
Result<bool> check_placeholders(std::string_view text, Placeholders kinds);

// Escapes each "%{", so that expanding the result with only `braces` gives `text` again.
std::string escape_braces(std::string_view text);

}  // namespace rankd
