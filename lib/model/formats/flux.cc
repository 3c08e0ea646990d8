#include "lib/model/formats/flux.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/model/formats/command_output.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// Runs a flux command and returns its output.
Result<std::string> flux_output(std::string_view command) {
  std::string text = RANKD_TRY(command_output(command));
  if (trim(text).empty())
    return fail("FLUX_URI is set, but `{}` gave no answer; unset it to run outside Flux", command);
  return text;
}

// The numbers after `kind`, as in "core3" or "core[0-1,4]". None if the text has no such kind.
Result<std::vector<uint32_t>> ids_of(std::string_view kind, std::string_view text) {
  const size_t start = text.find(kind);
  if (start == std::string_view::npos) return std::vector<uint32_t>();
  text.remove_prefix(start + kind.size());
  if (text.starts_with('[')) return expand_number_list(text.substr(1, text.find(']') - 1));
  return expand_number_list(text.substr(0, text.find_first_of(",/")));
}

}  // namespace

Result<std::vector<FluxBroker>> ask_flux() {
  const std::string hosts = RANKD_TRY(flux_output("flux getattr hostlist"));
  const std::string resources =
      RANKD_TRY(flux_output("flux resource list --states=up --no-header --format={rlist}"));
  return within("Flux's resources", parse_flux_resources(hosts, resources));
}

std::optional<uint32_t> ask_flux_time_left() {
  const std::string answer = flux_output("flux job timeleft").value_or("");
  const std::optional<uint32_t> seconds = parse_number<uint32_t>(trim(answer));
  return seconds == UINT32_MAX ? std::nullopt : seconds;
}

Result<std::vector<FluxBroker>> parse_flux_resources(std::string_view hosts,
                                                     std::string_view resources) {
  const std::vector<std::string> names = RANKD_TRY(expand_host_list(hosts));
  std::vector<FluxBroker> brokers;
  for (const std::string_view word : split_words(resources)) {
    if (!word.starts_with("rank")) return fail("\"{:.80}\" does not begin with a rank", word);
    const size_t cores = RANKD_TRY(ids_of("core", word)).size();
    const std::string gpus = fmt::to_string(fmt::join(RANKD_TRY(ids_of("gpu", word)), ","));
    for (const uint32_t rank : RANKD_TRY(ids_of("rank", word))) {
      if (rank >= names.size()) return fail("the host list has no host for rank {}", rank);
      brokers.push_back({rank, names[rank], static_cast<uint32_t>(cores), gpus});
    }
  }
  std::ranges::sort(brokers, {}, &FluxBroker::rank);
  return brokers;
}

}  // namespace rankd
