#include "client/rankctl/usage_view.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "client/rankctl/merged_entries.h"
#include "lib/report/document.h"
#include "lib/report/markup.h"
#include "lib/report/stack_text.h"
#include "lib/report/table.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

using UsageList = std::vector<const v1::RankUsage*>;

constexpr size_t kOutliersOfAKind = 2;
constexpr size_t kFewestNodesShown = 4;

bool has_gpu_figures(const UsageList& ranks) {
  return std::ranges::any_of(ranks, [](const v1::RankUsage* rank) {
    return rank->gpu().has_busy_share() || rank->gpu().has_memory_bytes();
  });
}

// In the functions below, `sweep` is null for one job. For a sweep it has numbered the ranks.

// The state and the item stay the last columns, since they may be several words.
TableRow rank_headings(bool with_gpus, const SweepRanks* sweep) {
  TableRow row{"RANK", "HOST", "CPUS", "CPU", "WAIT", "TIME", "MEMORY", "THREADS", "STATE"};
  if (with_gpus) row.insert(row.end() - 1, {"GPU", "GPU-MEMORY"});
  if (sweep == nullptr) return row;
  row.insert(row.begin(), {"TASK", "JOB"});
  row.emplace_back("ITEM");
  return row;
}

TableRow rank_row(const v1::RankUsage& rank, bool with_gpus, const SweepRanks* sweep) {
  // A cell has no space, so that awk can split the columns.
  const auto closed_up = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  TableRow row{std::to_string(rank.rank()),
               rank.host(),
               rank.cpus(),
               name_share(rank.cpu_share()),
               name_share(rank.wait_share()),
               closed_up(name_duration(static_cast<int64_t>(rank.cpu_ns()))),
               closed_up(name_bytes(rank.resident_bytes())),
               std::to_string(rank.threads()),
               rank.state()};
  const v1::GpuUsage& gpu = rank.gpu();
  if (with_gpus) {
    row.insert(row.end() - 1,
               {gpu.has_busy_share() ? name_share(gpu.busy_share()) : "-",
                gpu.has_memory_bytes() ? closed_up(name_bytes(gpu.memory_bytes())) : "-"});
  }
  if (sweep == nullptr) return row;
  const auto [sample, own_rank] = sweep->member(Rank(rank.rank()));
  row.front() = std::to_string(own_rank.value);
  row.insert(row.begin(), {std::to_string(sample.task()), std::to_string(sample.job.job())});
  row.push_back(shorten_item(sample.job.task().item()));
  return row;
}

std::vector<TableRow> list_outliers(UsageList ranks, const SweepRanks* sweep) {
  const bool with_gpus = has_gpu_figures(ranks);
  std::vector<TableRow> rows{rank_headings(with_gpus, sweep)};
  rows[0].insert(rows[0].begin(), "OUTLIER");
  std::set<uint32_t> shown;
  // Adds the ranks that are above the median by more than `margin`.
  const auto add_highest = [&](const char* label, double margin, const auto& value_of) {
    std::ranges::stable_sort(ranks, std::greater(), value_of);
    const double median = value_of(ranks[ranks.size() / 2]);
    for (const v1::RankUsage* rank : ranks | std::views::take(kOutliersOfAKind)) {
      if (value_of(rank) <= median + margin || !shown.insert(rank->rank()).second) continue;
      TableRow& row = rows.emplace_back(rank_row(*rank, with_gpus, sweep));
      row.insert(row.begin(), label);
    }
  };
  using Entry = const v1::RankUsage*;
  add_highest("least-gpu", 0.1, [](Entry rank) { return -rank->gpu().busy_share(); });
  add_highest("most-gpu-memory", 256 << 20,
              [](Entry rank) { return static_cast<double>(rank->gpu().memory_bytes()); });
  add_highest("least-cpu", 0.1, [](Entry rank) { return -rank->cpu_share(); });
  add_highest("most-cpu", 0.1, [](Entry rank) { return rank->cpu_share(); });
  add_highest("most-wait", 0.1, [](Entry rank) { return rank->wait_share(); });
  add_highest("most-memory", 16 << 20,
              [](Entry rank) { return static_cast<double>(rank->resident_bytes()); });
  add_highest("most-threads", 0, [](Entry rank) { return static_cast<double>(rank->threads()); });
  return rows;
}

// The nodes that use the least of their CPUs come first, since they are the ones to look at.
std::string summarize_nodes(const UsageList& ranks, size_t most, const SweepRanks* sweep) {
  struct Sum {
    std::string_view host;
    RankSet ranks;
    double cpu = 0;
    double wait = 0;
    uint64_t bytes = 0;
    uint64_t threads = 0;
    double gpu = 0;
    uint64_t gpu_bytes = 0;
  };
  std::map<std::string_view, Sum> by_host;
  for (const v1::RankUsage* rank : ranks) {
    Sum& sum = by_host[rank->host()];
    sum.host = rank->host();
    sum.ranks.insert(Rank(rank->rank()));
    sum.cpu += rank->cpu_share();
    sum.wait += rank->wait_share();
    sum.bytes += rank->resident_bytes();
    sum.threads += rank->threads();
    sum.gpu += rank->gpu().busy_share();
    sum.gpu_bytes += rank->gpu().memory_bytes();
  }
  std::vector<Sum> nodes;
  for (auto& [host, sum] : by_host) {
    sum.cpu /= static_cast<double>(sum.ranks.size());
    sum.wait /= static_cast<double>(sum.ranks.size());
    sum.gpu /= static_cast<double>(sum.ranks.size());
    nodes.push_back(std::move(sum));
  }
  std::ranges::stable_sort(nodes, {}, &Sum::cpu);
  std::vector<TableRow> rows{
      {"HOST", sweep == nullptr ? "RANKS" : "TASKS", "CPU/RANK", "WAIT/RANK", "THREADS", "MEMORY"}};
  const bool with_gpus = has_gpu_figures(ranks);
  if (with_gpus) rows[0].insert(rows[0].end(), {"GPU/RANK", "GPU-MEMORY"});
  for (const Sum& node : nodes | std::views::take(most)) {
    rows.push_back(
        {std::string(node.host),
         sweep == nullptr ? short_list(node.ranks, 3) : short_list(sweep->tasks_of(node.ranks), 3),
         name_share(node.cpu), name_share(node.wait), std::to_string(node.threads),
         name_bytes(node.bytes)});
    if (with_gpus)
      rows.back().insert(rows.back().end(), {name_share(node.gpu), name_bytes(node.gpu_bytes)});
  }
  return tabulate(std::move(rows)) +
         (nodes.size() > most ? "and " + counted(nodes.size() - most, "busier host") + "\n" : "");
}

std::string describe_ranks(const v1::SampleUsageResponse& sample, size_t rows,
                           const SweepRanks* sweep) {
  const RankNamer name =
      sweep == nullptr ? RankNamer(name_ranks) : std::bind_front(&SweepRanks::name, sweep);
  UsageList ranks;
  for (const v1::RankUsage& rank : sample.ranks()) ranks.push_back(&rank);
  std::string text;
  if (ranks.size() + 1 + sample.unsampled_size() <= rows || ranks.empty()) {
    const bool with_gpus = has_gpu_figures(ranks);
    std::vector<TableRow> table{rank_headings(with_gpus, sweep)};
    for (const v1::RankUsage* rank : ranks) table.push_back(rank_row(*rank, with_gpus, sweep));
    text = tabulate(std::move(table));
  } else {
    std::vector<TableRow> outliers = list_outliers(ranks, sweep);
    const size_t used = std::min(rows, outliers.size() + 3 + sample.unsampled_size());
    text = summarize_nodes(ranks, std::max(rows - used, kFewestNodesShown), sweep) + "\n" +
           (outliers.size() > 1 ? tabulate(std::move(outliers)) : "No rank stands out.\n");
  }
  for (const v1::Unsampled& left : sample.unsampled())
    text += describe_unsampled(left, name) + "\n";
  std::map<std::string, RankSet> failures;
  for (const v1::RankUsage* rank : ranks) {
    if (!rank->gpu().failure().empty()) failures[rank->gpu().failure()].insert(Rank(rank->rank()));
  }
  for (const std::string& sentence : describe_gpu_failures(failures, name)) text += sentence + "\n";
  return text;
}

void add_rank_usage(Markup& json, const v1::RankUsage& rank) {
  json.number("rank", rank.rank());
  json.text("host", rank.host());
  json.text("cpus", rank.cpus());
  json.text("state", rank.state());
  json.decimal("cpu_share", rank.cpu_share());
  json.decimal("wait_share", rank.wait_share());
  json.decimal("cpu_seconds", static_cast<double>(rank.cpu_ns()) / 1e9);
  json.decimal("wait_seconds", static_cast<double>(rank.wait_ns()) / 1e9);
  json.number("resident_bytes", static_cast<int64_t>(rank.resident_bytes()));
  json.number("threads", rank.threads());
  const v1::GpuUsage& gpu = rank.gpu();
  if (gpu.has_busy_share()) json.decimal("gpu_share", gpu.busy_share());
  if (gpu.has_memory_bytes())
    json.number("gpu_memory_bytes", static_cast<int64_t>(gpu.memory_bytes()));
  if (!gpu.failure().empty()) json.text("gpu_failure", gpu.failure());
}

const auto& usage_left_out(const wire::Reply& reply) { return reply.sample_usage().unsampled(); }

}  // namespace

std::string describe_usage(const v1::SampleUsageResponse& sample, size_t rows) {
  return describe_ranks(sample, rows, nullptr);
}

std::string describe_sweep_usage(const SweepRanks& ranks, size_t rows) {
  v1::SampleUsageResponse all;
  for (const TaskSample& sample : ranks.samples()) {
    for (const v1::RankUsage& rank : sample.reply.sample_usage().ranks()) {
      if (rank.rank() >= sample.job.size()) continue;
      (*all.add_ranks() = rank).set_rank(ranks.number(sample, Rank(rank.rank())).value);
    }
  }
  *all.mutable_unsampled() = merge_entries(ranks, usage_left_out);
  return describe_ranks(all, rows, &ranks);
}

std::string usage_as_json(uint64_t job, const v1::SampleUsageResponse& sample) {
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  json->text("job", std::to_string(job));
  json->begin_list("ranks");
  for (const v1::RankUsage& rank : sample.ranks()) {
    json->begin_object("");
    add_rank_usage(*json, rank);
    json->end();
  }
  json->end();
  add_unsampled(*json, sample.unsampled());
  json->end();
  json->flush();
  return text;
}

std::string sweep_usage_as_json(uint64_t sweep, const SweepRanks& ranks) {
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  add_sampled_tasks(*json, sweep, ranks.samples());
  json->begin_list("ranks");
  for (const TaskSample& sample : ranks.samples()) {
    for (const v1::RankUsage& rank : sample.reply.sample_usage().ranks()) {
      json->begin_object("");
      add_task(*json, sample.job.task());
      json->text("job", std::to_string(sample.job.job()));
      add_rank_usage(*json, rank);
      json->end();
    }
  }
  json->end();
  add_merged_entries(*json, "unsampled", ranks, usage_left_out, add_unsampled_fields);
  json->end();
  json->flush();
  return text;
}

}  // namespace rankd
