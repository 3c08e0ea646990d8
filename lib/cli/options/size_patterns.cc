#include "lib/cli/options/size_patterns.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace rankd {
namespace {

std::optional<SizePattern::Kind> size_kind_of(const GivenOption& option) {
  using enum SizePattern::Kind;
  if (option.values.size() != 1) return std::nullopt;
  if (option.key() == OptionKey::kSize) return kRanks;
  if (option.key() == OptionKey::kCpusPerRank) return kCpusPerRank;
  if (option.key() == OptionKey::kGpusPerRank) return kGpusPerRank;
  return option.spec->spellings == "--timeout" ? std::optional(kTimeout) : std::nullopt;
}

bool is_in_layout(SizePattern::Kind kind) {
  return kind == SizePattern::Kind::kCpusPerRank || kind == SizePattern::Kind::kGpusPerRank;
}

// The first program's cores and GPUs are also those of each program that does not give its own.
std::vector<int> find_sized_apps(SizePattern::Kind kind, int app, std::span<Segment> segments) {
  if (kind == SizePattern::Kind::kTimeout) return {};
  std::vector<int> apps{app};
  for (int other = 1; app == 0 && is_in_layout(kind) && other < std::ssize(segments); ++other) {
    if (std::ranges::count(segments[other].options, kind, size_kind_of) == 0) apps.push_back(other);
  }
  return apps;
}

}  // namespace

std::vector<SizePattern> take_size_patterns(std::span<Segment> segments) {
  std::vector<SizePattern> patterns;
  for (int app = 0; app < std::ssize(segments); ++app) {
    for (GivenOption& option : segments[app].options) {
      const std::optional<SizePattern::Kind> kind = size_kind_of(option);
      if (!kind) continue;
      // As for any option, the last use counts.
      std::erase_if(patterns, [&](const SizePattern& earlier) {
        return earlier.kind == *kind && (earlier.apps.empty() || earlier.apps.front() == app);
      });
      if (!option.values[0].contains("%{")) continue;
      // The time's stand-in is longer than any --warn-signal, which TaskSizes checks instead.
      const char* stand_in = *kind == SizePattern::Kind::kTimeout ? "10000h" : "1";
      patterns.push_back({*kind, option.spelling, std::exchange(option.values[0], stand_in),
                          find_sized_apps(*kind, app, segments)});
    }
  }
  return patterns;
}

void keep_own_layouts(std::span<const SizePattern> patterns, v1::JobSpec& spec) {
  for (const SizePattern& pattern : patterns) {
    for (int app = 1; app < spec.apps_size() && is_in_layout(pattern.kind); ++app) {
      const bool is_sized = std::ranges::count(pattern.apps, app) > 0;
      v1::AppPlacement& placement = *spec.mutable_apps(app)->mutable_placement();
      if (is_sized != (pattern.apps.front() == 0) && !placement.has_layout())
        *placement.mutable_layout() = spec.placement().layout();
    }
  }
}

}  // namespace rankd
