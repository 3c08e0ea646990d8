#include "lib/model/formats/cpu_bind.h"

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"

namespace rankd {

Result<> parse_cpu_bind(std::string_view text, uint32_t depth, v1::Layout& layout) {
  const std::string lower = to_lower(without_verbose(trim(text)));
  const std::string_view keyword = split(lower, ':').front();
  const std::string_view items = std::string_view(lower).substr(lower.find(':') + 1);
  const bool is_number = parse_number<uint32_t>(lower).has_value();
  if (is_number) depth = RANKD_TRY(parse_count(lower, 1, kMaxHardwareNumber));
  layout.clear_pinning();
  if (lower == "none") {
    layout.mutable_unpinned();
  } else if (lower == "depth" || lower.empty() || is_number) {
    // PALS counts CPUs by their OS numbers, so a rank's CPUs are not the threads of one core.
    v1::DomainPinning& domains = *layout.mutable_domains();
    domains.set_size(depth);
    domains.set_shape(v1::DomainPinning::SHAPE_PLATFORM);
    domains.set_order(v1::DomainPinning::ORDER_RANGE);
  } else if (keyword == "list" && lower.contains(':')) {
    for (const std::string_view cpus : split(items, ':'))
      layout.mutable_lists()->add_cpus(RANKD_TRY(parse_number_list(cpus)));
  } else if (keyword == "mask" && lower.contains(':')) {
    for (const std::string_view mask : split(items, ','))
      layout.mutable_lists()->add_cpus(RANKD_TRY(parse_cpu_mask(mask)).to_string());
  } else if (const v1::Level level = level_named(lower); level != v1::LEVEL_UNSPECIFIED) {
    layout.mutable_runs()->set_level(level);
    if (level == v1::LEVEL_CORE || level == v1::LEVEL_HARDWARE_THREAD)
      layout.mutable_runs()->set_length(depth);
  } else {
    return fail(
        "\"{:.80}\" is not none, depth, numa, socket, core, thread, list:CPUS:... or mask:MASK,...",
        text);
  }
  return {};
}

std::string_view without_verbose(std::string_view text) {
  const std::string_view first = text.substr(0, text.find(','));
  if (to_lower(first) != "verbose") return text;
  return text.substr(std::min(first.size() + 1, text.size()));
}

}  // namespace rankd
