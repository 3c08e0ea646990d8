#include <cstdlib>

#include "lib/shepherd/pmi/pmi_stream.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/wireup_fixture.h"

namespace rankd {
namespace {

// The replies, and whether the stream was then refused.
std::pair<std::string, bool> converse(std::string_view input, size_t piece,
                                      std::optional<Rank> rank) {
  WiredJob job(1);
  NodeAttributes attributes;
  std::string replies;
  PmiStream stream(job[0].engine, attributes, rank,
                   [&](const std::string& bytes) { replies += bytes; });
  for (size_t at = 0; at < input.size(); at += piece) {
    if (!stream.feed(input.substr(at, piece), 0)) return {replies, true};
  }
  return {replies, false};
}

}  // namespace

void fuzz_pmi(std::string_view input) {
  // A spawn would read the file that this names.
  if (input.contains("hostfile")) return;
  // On a port, the client names its own rank.
  for (const std::optional<Rank> rank : {std::optional(Rank(0)), std::optional<Rank>()}) {
    if (converse(input, 1, rank) != converse(input, input.size(), rank)) std::abort();
  }
}

}  // namespace rankd
