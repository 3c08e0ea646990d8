#include "lib/model/formats/layout_words.h"

#include <algorithm>
#include <span>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

constexpr std::string_view kLevelNames =
    "hwthread, core, l1cache, l2cache, l3cache, numa, die or package";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Open MPI 4 separates modifiers with commas, which also stand inside lists of numbers. A file's
// name runs to the next colon.
std::vector<std::string_view> split_fields(std::string_view text) {
  std::vector<std::string_view> fields;
  for (std::string_view field : split(text, ':')) {
    for (size_t at = 0; at + 1 < field.size() && !to_lower(field.substr(0, 5)).starts_with("file=");
         ++at) {
      if (field[at] != ',' || is_digit(field[at + 1])) continue;
      fields.push_back(trim(field.substr(0, at)));
      field.remove_prefix(at + 1);
      at = 0;
    }
    fields.push_back(trim(field));
  }
  return fields;
}

// Open MPI accepts any prefix of a modifier's name.
bool abbreviates(std::string_view word, std::string_view name, size_t shortest) {
  return word.size() >= shortest && name.starts_with(word);
}

Result<> read_map_modifier(std::string_view field, v1::Layout& layout, MapBy& map_by) {
  const size_t equals = field.find('=');
  const std::string word = to_lower(field.substr(0, equals));
  if (equals != std::string_view::npos) {
    const std::string_view value = field.substr(equals + 1);
    if (word == "pe") {
      layout.set_cpus_per_rank(RANKD_TRY(parse_count(value, 1, kMaxHardwareNumber, field)));
    } else if (word == "pe-list") {
      layout.set_core_list(RANKD_TRY(parse_number_list(value)));
    } else if (word == "file" && !value.empty()) {
      map_by.file = value;
    } else {
      return fail("\"{:.80}\" is not PE=N, PE-LIST=CORES or FILE=PATH", field);
    }
  } else if (word == "span") {
    if (layout.mapping().order() == v1::Mapping::ORDER_SLOT)
      layout.mutable_mapping()->set_order(v1::Mapping::ORDER_SPAN);
  } else if (abbreviates(word, "oversubscribe", 4) || abbreviates(word, "nooversubscribe", 6)) {
    map_by.oversubscribe = word.starts_with('o');
  } else if (abbreviates(word, "hwtcpus", 3) || abbreviates(word, "corecpus", 5)) {
    layout.set_hardware_threads(word.starts_with('h'));
  } else if (word == "nolocal") {
    layout.mutable_mapping()->set_skip_origin(true);
  } else if (word == "ordered") {
    layout.set_core_list_ordered(true);
  } else if (!word.empty() && is_digit(word.front()) &&
             layout.mapping().level() != v1::LEVEL_UNSPECIFIED) {
    map_by.stride = RANKD_TRY(parse_count(word, 1, kMaxHardwareNumber));
  } else if (word != "inherit" && word != "noinherit" && !word.empty()) {
    return fail(
        "\"{:.80}\" is not a modifier; there are PE=N, PE-LIST=CORES, ORDERED, SPAN, "
        "OVERSUBSCRIBE, "
        "NOOVERSUBSCRIBE, HWTCPUS, CORECPUS, NOLOCAL and FILE=PATH",
        field);
  }
  return {};
}

Result<> read_ppr(std::span<const std::string_view> fields, v1::Mapping& mapping) {
  const v1::Level level =
      fields.size() < 3 ? v1::LEVEL_UNSPECIFIED : level_named(to_lower(fields[2]));
  if (level == v1::LEVEL_UNSPECIFIED)
    return fail("ppr needs a count and an object, as in ppr:2:package or ppr:4:node");
  const uint32_t count = RANKD_TRY(parse_count(fields[1], 1, kMaxRanksPerHost));
  if (level == v1::LEVEL_NODE) {
    mapping.set_ranks_per_node(count);
  } else {
    mapping.set_level(level);
    mapping.set_ranks_per_object(count);
  }
  return {};
}

// "0+1,33,4-6": an entry for each rank, whose CPUs are joined by "+".
Result<> read_user_lists(std::string_view text, v1::ListPinning& lists) {
  for (const std::string_view entry : split(text, ',')) {
    std::string cpus(entry);
    std::ranges::replace(cpus, '+', ',');
    lists.add_cpus(RANKD_TRY(parse_number_list(cpus)));
  }
  return {};
}

Result<> read_bind_modifier(std::string_view field, v1::Layout& layout) {
  const std::string word = to_lower(field);
  if (abbreviates(word, "overload-allowed", 8) || word == "no-overload") {
    if (!layout.has_unpinned() && !layout.has_runs())
      layout.mutable_objects()->set_overload(word.starts_with('o'));
  } else if (word == "ordered") {
    layout.set_core_list_ordered(true);
  } else if (!word.empty() && is_digit(word.front()) &&
             layout.objects().level() != v1::LEVEL_UNSPECIFIED) {
    const v1::Level level = layout.objects().level();
    layout.mutable_runs()->set_level(level);
    layout.mutable_runs()->set_length(RANKD_TRY(parse_count(word, 1, kMaxHardwareNumber)));
  } else if (word != "if-supported" && !word.empty()) {
    return fail("\"{:.80}\" is not a count, overload-allowed, no-overload, if-supported or ordered",
                field);
  }
  return {};
}

std::string describe_mapping(const v1::Mapping& mapping) {
  if (mapping.ranks_per_object() > 0)
    return fmt::format("ppr:{}:{}", mapping.ranks_per_object(), name_of_level(mapping.level()));
  if (mapping.ranks_per_node() > 0) return fmt::format("ppr:{}:node", mapping.ranks_per_node());
  if (mapping.order() == v1::Mapping::ORDER_NODE) return "node";
  if (mapping.order() == v1::Mapping::ORDER_SEQUENCE) return "seq";
  return std::string(name_of_level(mapping.level()));
}

std::string_view describe_numbering(const v1::Layout& layout) {
  switch (layout.numbering()) {
    case v1::NUMBERING_SLOT:
      return "slot";
    case v1::NUMBERING_NODE:
      return "node";
    case v1::NUMBERING_FILL:
      return "fill";
    case v1::NUMBERING_SPAN:
      return "span";
    default:
      return name_of_level(layout.numbering_level());
  }
}

std::string_view describe_pinning(const v1::Layout& layout) {
  if (layout.has_unpinned()) return "none";
  if (layout.has_lists()) return "user";
  if (layout.has_domains()) return name_of_level(layout.domains().level());
  return name_of_level(layout.has_runs() ? layout.runs().level() : layout.objects().level());
}

}  // namespace

LayoutWords describe_layout(const v1::Layout& layout) {
  return {describe_mapping(layout.mapping()), std::string(describe_numbering(layout)),
          std::string(describe_pinning(layout))};
}

Result<MapBy> parse_map_by(std::string_view text, v1::Layout& layout) {
  if (trim(text).empty()) return fail("it is empty");
  const std::vector<std::string_view> fields = split_fields(text);
  const std::string policy = to_lower(fields.front());
  v1::Mapping& mapping = *layout.mutable_mapping();
  MapBy map_by{.names_policy = !policy.empty()};
  size_t used = 1;
  if (policy == "node") {
    mapping.set_order(v1::Mapping::ORDER_NODE);
  } else if (policy == "seq") {
    mapping.set_order(v1::Mapping::ORDER_SEQUENCE);
  } else if (policy == "rankfile") {
    map_by.is_rankfile = true;
  } else if (policy == "ppr") {
    RANKD_TRY(read_ppr(fields, mapping));
    used = 3;
  } else if (policy.contains('=')) {
    used = 0;
  } else if (const v1::Level level = level_named(policy); level != v1::LEVEL_UNSPECIFIED) {
    mapping.set_level(level);
  } else if (policy != "slot" && policy != "none" && !policy.empty()) {
    return fail(
        "\"{:.80}\" is not slot, node, seq, ppr:N:OBJECT, rankfile:FILE=PATH, PE-LIST=CORES, {}",
        fields.front(), kLevelNames);
  }
  for (const std::string_view field : std::span(fields).subspan(used))
    RANKD_TRY(read_map_modifier(field, layout, map_by));
  if (map_by.is_rankfile && map_by.file.empty()) return fail("rankfile needs :FILE=PATH");
  if (!map_by.file.empty() && !map_by.is_rankfile && policy != "seq")
    return fail("FILE= belongs to rankfile and seq only");
  return map_by;
}

Result<> parse_rank_by(std::string_view text, v1::Layout& layout) {
  const std::string lower = to_lower(text);
  const std::vector<std::string_view> fields = split_fields(lower);
  const std::string_view policy = fields.front();
  const std::string_view modifier = fields.size() == 2 ? fields[1] : "";
  if (fields.size() > 2 || (!modifier.empty() && modifier != "span" && modifier != "fill")) {
    return fail("the only modifiers are SPAN and FILL");
  }
  const v1::Level level = level_named(policy);
  if (policy == "slot") {
    layout.set_numbering(v1::NUMBERING_SLOT);
  } else if (policy == "node") {
    layout.set_numbering(v1::NUMBERING_NODE);
  } else if (policy == "fill" || (level != v1::LEVEL_UNSPECIFIED && modifier == "fill")) {
    layout.set_numbering(v1::NUMBERING_FILL);
  } else if (policy == "span" || (level != v1::LEVEL_UNSPECIFIED && modifier == "span")) {
    layout.set_numbering(v1::NUMBERING_SPAN);
  } else if (level != v1::LEVEL_UNSPECIFIED) {
    layout.set_numbering(v1::NUMBERING_OBJECT);
  } else {
    return fail("\"{:.80}\" is not slot, node, fill, span, {}", policy, kLevelNames);
  }
  layout.set_numbering_level(policy == "node" ? v1::LEVEL_UNSPECIFIED : level);
  return {};
}

Result<> parse_bind_to(std::string_view text, v1::Layout& layout) {
  if (trim(text).empty()) return fail("it is empty");
  const std::vector<std::string_view> fields = split_fields(text);
  const std::string policy = to_lower(fields.front());
  layout.clear_pinning();
  if (policy == "user") {
    if (!text.contains(':')) return fail("user needs a list of CPUs, as in user:0+1,2+3");
    return read_user_lists(text.substr(text.find(':') + 1), *layout.mutable_lists());
  }
  if (policy == "rr" && fields.size() == 1) {
    layout.mutable_domains()->set_size(1);
    layout.mutable_domains()->set_shape(v1::DomainPinning::SHAPE_PLATFORM);
    return {};
  }
  if (policy == "none") {
    layout.mutable_unpinned();
  } else if (const v1::Level level = level_named(policy); level != v1::LEVEL_UNSPECIFIED) {
    layout.mutable_objects()->set_level(level);
  } else if (policy == "cpu-list" || policy == "cpulist" || policy.empty()) {
    layout.mutable_objects();
  } else {
    return fail("\"{:.80}\" is not none, user:CPUS, {}", fields.front(), kLevelNames);
  }
  for (const std::string_view field : std::span(fields).subspan(1))
    RANKD_TRY(read_bind_modifier(field, layout));
  return {};
}

}  // namespace rankd
