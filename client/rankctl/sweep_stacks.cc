#include "client/rankctl/sweep_stacks.h"

#include "client/rankctl/merged_entries.h"
#include "lib/report/document.h"
#include "lib/report/stack_text.h"

namespace rankd {
namespace {

constexpr size_t kMostFinalizingTasks = 8;

const auto& stacks_in(const wire::Reply& reply) { return reply.sample_stacks().stacks().stacks(); }

const auto& unsampled_in(const wire::Reply& reply) {
  return reply.sample_stacks().stacks().unsampled();
}

}  // namespace

std::string describe_sweep_stacks(const SweepRanks& ranks) {
  const RankNamer name = std::bind_front(&SweepRanks::name, &ranks);
  v1::Stacks all;
  *all.mutable_stacks() = merge_entries(ranks, stacks_in);
  std::string text = describe_stack_trees(all, name);
  // Ranks wait in MPI_Finalize only for the ranks of their own task.
  size_t finalizing = 0;
  for (const TaskSample& sample : ranks.samples()) {
    const std::string line = describe_early_finalizers(sample.reply.sample_stacks().stacks());
    if (!line.empty() && ++finalizing <= kMostFinalizingTasks)
      text += fmt::format("task {}: {}", sample.task(), line);
  }
  if (finalizing > kMostFinalizingTasks)
    text += "and likewise in " + counted(finalizing - kMostFinalizingTasks, "more task") + "\n";
  for (const v1::Unsampled& left : merge_entries(ranks, unsampled_in))
    text += "no stack of " + describe_unsampled(left, name) + "\n";
  return text;
}

std::string sweep_stacks_as_json(uint64_t sweep, const SweepRanks& ranks) {
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  add_sampled_tasks(*json, sweep, ranks.samples());
  add_merged_entries(*json, "stacks", ranks, stacks_in, add_stack_fields);
  add_merged_entries(*json, "unsampled", ranks, unsampled_in, add_unsampled_fields);
  json->end();
  json->flush();
  return text;
}

}  // namespace rankd
