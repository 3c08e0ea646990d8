#include "lib/model/command/slurm_variables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

namespace rankd {
namespace {

// Sets a list variable, or unsets it if the list is too long. The kernel refuses a variable of 128
// KiB, and a truncated list would be wrong.
void set_list(std::string_view name, std::string_view list, Environment& environment) {
  constexpr size_t kLongestList = 64 << 10;
  environment.set(name, list);
  if (list.size() > kLongestList)
    environment.erase_if([&](std::string_view other) { return other == name; });
}

// Writes counts in Slurm's compressed form, such as "2(x3),1".
std::string compress_counts(const std::vector<uint32_t>& counts) {
  std::string text;
  for (auto first = counts.begin(); first != counts.end();) {
    const auto end = std::find_if(first, counts.end(), [&](uint32_t n) { return n != *first; });
    text += fmt::format("{}{}", text.empty() ? "" : ",", *first);
    if (end - first > 1) text += fmt::format("(x{})", end - first);
    first = end;
  }
  return text;
}

}  // namespace

void describe_slurm_step(std::string_view hosts, size_t host_count,
                         std::span<const uint32_t> node_of, std::span<const uint32_t> local_ranks,
                         Environment& environment) {
  for (const char* name : {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"})
    environment.set(name, std::to_string(node_of.size()));
  environment.set("SLURM_STEP_NUM_NODES", std::to_string(host_count));
  std::vector<uint32_t> counts(host_count);
  for (const uint32_t node : node_of) ++counts[node];
  set_list("SLURM_STEP_TASKS_PER_NODE", compress_counts(counts), environment);
  set_list("SLURM_STEP_NODELIST", hosts, environment);
  set_list("SLURM_GTIDS", fmt::to_string(fmt::join(local_ranks, ",")), environment);
}

void describe_slurm_task(const RankContext& rank, Environment& environment) {
  environment.set("SLURM_PROCID", std::to_string(rank.rank.value));
  environment.set("SLURM_LOCALID", std::to_string(rank.local_rank));
}

}  // namespace rankd
