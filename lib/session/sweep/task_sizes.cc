#include "lib/session/sweep/task_sizes.h"

#include <fmt/ranges.h>

#include <map>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/duration.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

Result<uint64_t> read_task_size(const SizePattern& pattern, const TaskValues& values) {
  using enum SizePattern::Kind;
  const std::string filled = values.fill(pattern.text);
  const std::string_view text = trim(filled);
  if (text.empty()) return fail("the value is empty");
  if (pattern.kind == kTimeout) return parse_duration_ms(text);
  // A table may have tasks without GPUs beside tasks with them.
  if (pattern.kind == kGpusPerRank) return parse_count(text, 0, kMaxHardwareNumber);
  return parse_count(text, 1, pattern.kind == kRanks ? kMaxRanks : kMaxRanksPerHost);
}

void set_in_layout(SizePattern::Kind kind, uint32_t count, v1::Layout& layout) {
  if (kind == SizePattern::Kind::kCpusPerRank) {
    // As with a plain number, --bind-to none wins.
    if (!layout.has_unpinned()) layout.set_cpus_per_rank(count);
  } else {
    layout.set_gpus_per_rank(count);
  }
}

}  // namespace

Result<TaskSizes> TaskSizes::read(std::vector<SizePattern> patterns, const Items& items,
                                  const v1::Ending& ending) {
  TaskSizes sizes;
  sizes.patterns_ = std::move(patterns);
  std::map<std::vector<uint64_t>, uint32_t> numbers;
  uint64_t longest_ms = 0;
  for (uint32_t task = 0; task < items.size() && !sizes.patterns_.empty(); ++task) {
    const TaskValues values = items.values_of(task);
    std::vector<uint64_t> shape;
    for (const SizePattern& pattern : sizes.patterns_) {
      Result<uint64_t> size = read_task_size(pattern, values);
      const bool is_time = pattern.kind == SizePattern::Kind::kTimeout;
      if (size && is_time && *size != 0 && *size <= ending.warn_before_ms())
        size = fail("--warn-signal would come before the task's start");
      if (!size) {
        return fail("{}: {} {}: {}", items.locate(task), pattern.spelling, pattern.text,
                    size.error().message);
      }
      if (!is_time) {
        shape.push_back(*size);
      } else if (*size > longest_ms) {
        longest_ms = *size;
        sizes.longest_task_ = task;
      }
    }
    if (!shape.empty())
      sizes.shapes_.push_back(numbers.try_emplace(std::move(shape), numbers.size()).first->second);
  }
  sizes.shape_count_ = std::max<uint32_t>(numbers.size(), 1);
  return sizes;
}

void TaskSizes::apply(const TaskValues& values, v1::JobSpec& spec) const {
  for (const SizePattern& pattern : patterns_) {
    const uint64_t size = read_task_size(pattern, values).value_or(0);
    if (pattern.kind == SizePattern::Kind::kTimeout) spec.mutable_ending()->set_timeout_ms(size);
    for (const int app : pattern.apps) {
      v1::AppPlacement& placement = *spec.mutable_apps(app)->mutable_placement();
      if (pattern.kind == SizePattern::Kind::kRanks) {
        placement.set_size(size);
        continue;
      }
      if (app == 0) set_in_layout(pattern.kind, size, *spec.mutable_placement()->mutable_layout());
      if (placement.has_layout()) set_in_layout(pattern.kind, size, *placement.mutable_layout());
    }
  }
}

std::string TaskSizes::describe(const TaskValues& values) const {
  std::vector<std::string> options;
  options.reserve(patterns_.size());
  for (const SizePattern& pattern : patterns_)
    options.push_back(fmt::format("{} {}", pattern.spelling, trim(values.fill(pattern.text))));
  return fmt::to_string(fmt::join(options, " "));
}

}  // namespace rankd
