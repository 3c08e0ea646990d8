#include "lib/report/placement_text.h"

#include <algorithm>
#include <map>

#include "lib/base/core/text.h"
#include "lib/model/job/layout.h"
#include "lib/model/placement/planner.h"
#include "lib/model/topology/topology.h"
#include "lib/report/node_kinds.h"
#include "lib/report/rank_table.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr uint32_t kMaxTableRanks = 1024;
constexpr size_t kMaxNodesShown = 64;
constexpr size_t kMaxLineLength = 100;

const v1::NodePlan& node_at(const JobRecord& job, uint32_t index) {
  return job.plan().nodes(static_cast<int>(index));
}

const v1::Binding& binding_at(const JobRecord& job, const v1::NodePlan& node, int local_rank) {
  return job.plan().bindings(static_cast<int>(node.bindings(local_rank)));
}

void write_groups(const std::vector<NodeGroup>& groups, TextBuffer& out, const auto& write_group) {
  const size_t shown = std::min(groups.size(), kMaxNodesShown);
  for (size_t index = 0; index < shown; ++index) write_group(groups[index]);
  if (shown < groups.size()) {
    out << "and " << counted(groups.size() - shown, "more kind") << " of node\n";
  }
}

void write_spread(const JobRecord& job, TextBuffer& out) {
  const auto [fewest, most] = std::ranges::minmax_element(
      job.plan().nodes(), {}, [](const v1::NodePlan& node) { return node.ranks_size(); });
  const auto used = static_cast<size_t>(job.plan().nodes_size());
  const size_t named = named_hosts(job.spec()).size();
  out << counted(job.size(), "rank") << " on " << counted(used, "host");
  if (named > used || most->ranks_size() != fewest->ranks_size()) {
    out << fmt::format(", spread unevenly: {} to {} on each",
                       named > used ? 0 : fewest->ranks_size(), most->ranks_size());
    if (named > used) out << fmt::format(" of the {} that were named", named);
  } else if (used > 1) {
    out << fmt::format(", spread evenly: {} on each", most->ranks_size());
  }
  out << "\n";
}

void draw_packages(const Topology& topology, const std::vector<BindingGroup>& binding_groups,
                   TextBuffer& out) {
  for (size_t index = 0; const CpuSet& package : topology.objects(Topology::Level::kPackage)) {
    std::string line = fmt::format("  package {} ({}): ", index++,
                                   counted(bound_within(binding_groups, package).size(), "rank"));
    const size_t indent = line.size();
    for (const CpuSet& core : topology.objects(Topology::Level::kCore)) {
      if (!core.intersects(package)) continue;
      const RankSet ranks = bound_within(binding_groups, core);
      const std::string cell = "[" + (ranks.empty() ? "." : short_list(ranks)) + "]";
      if (line.size() > indent && line.size() + cell.size() > kMaxLineLength) {
        out << line << "\n";
        line.assign(indent, ' ');
      }
      line += cell;
    }
    out << line << "\n";
  }
}

// Such as ", GPUs 0-1, NICs mlx5_0". Empty for a rank that has neither.
std::string name_devices(const v1::Binding& binding) {
  return (binding.gpus().empty() ? "" : ", GPUs " + binding.gpus()) +
         (binding.nics().empty() ? "" : ", NICs " + printable(binding.nics()));
}

// Writes a line for each set of the node's ranks that have the same GPUs and network cards.
void list_devices(const JobRecord& job, const v1::NodePlan& node, TextBuffer& out) {
  std::map<std::string, RankSet> by_devices;
  std::vector<std::string> order;
  for (int local = 0; local < node.ranks_size(); ++local) {
    const std::string devices = name_devices(binding_at(job, node, local));
    if (devices.empty()) continue;
    if (!by_devices.contains(devices)) order.push_back(devices);
    by_devices[devices].insert(Rank(node.ranks(local)));
  }
  for (const std::string& devices : order)
    out << "  " << name_ranks(by_devices[devices]) << ":" << devices.substr(1) << "\n";
}

void draw_node(const JobRecord& job, const v1::NodePlan& node, const Topology* topology,
               TextBuffer& out) {
  const Result<std::vector<BindingGroup>> read = group_by_binding(job, node);
  if (!read) {
    out << message_line(node.host(), read.error().message);
    return;
  }
  const std::vector<BindingGroup>& binding_groups = *read;
  RankSet all;
  for (const BindingGroup& some : binding_groups) all |= some.ranks;
  out << node.host() << ": " << counted(all.size(), "rank") << " (" << short_list(all) << ")\n";
  if (topology != nullptr && std::ranges::any_of(binding_groups, &BindingGroup::bound)) {
    draw_packages(*topology, binding_groups, out);
  }
  for (const BindingGroup& some : binding_groups) {
    if (some.bound && topology != nullptr) continue;
    out << "  " << name_ranks(some.ranks) << (some.bound ? ": CPUs " : ": unbound, on CPUs ")
        << some.cpus.to_string() << "\n";
  }
  list_devices(job, node, out);
}

void summarize_group(const JobRecord& job, const NodeGroup& group, TextBuffer& out) {
  const v1::NodePlan& node = node_at(job, group.front());
  const Result<CpuSet> cpus = read_bound_cpus(job.plan(), node);
  out << name_hosts(job, group) << ": " << counted(node.ranks_size(), "rank")
      << (group.size() > 1 ? " each, " : ", ")
      << (binding_at(job, node, 0).bound() ? "bound within" : "unbound, on") << " CPUs "
      << (cpus ? short_list(*cpus) : printable(cpus.error().message)) << "\n";
  list_devices(job, node, out);
}

}  // namespace

void write_plan(const JobRecord& job, const TextSink& sink) {
  if (!job.planned()) return;
  TextBuffer out(sink);
  write_spread(job, out);
  if (job.size() <= kMaxTableRanks) {
    write_rank_table(job, out);
  } else {
    write_groups(group_like_nodes(job, no_topology), out,
                 [&](const NodeGroup& group) { summarize_group(job, group, out); });
    out << "This is a summary; --json lists every rank.\n";
  }
  out.flush();
}

void write_map(const JobRecord& job, const TopologyLookup& topology_of, const TextSink& sink) {
  if (!job.planned()) return;
  TextBuffer out(sink);
  write_spread(job, out);
  const auto draw = [&](const v1::NodePlan& node) {
    draw_node(job, node, topology_of(node.host()), out);
  };
  if (static_cast<size_t>(job.plan().nodes_size()) <= kMaxNodesShown) {
    std::ranges::for_each(job.plan().nodes(), draw);
  } else {
    write_groups(group_like_nodes(job, topology_of), out, [&](const NodeGroup& group) {
      draw(node_at(job, group.front()));
      if (group.size() == 1) return;
      out << "  bound alike: " << name_hosts(job, {group.begin() + 1, group.end()}) << "\n";
    });
  }
  out.flush();
}

std::string describe_binding(const JobRecord& job, Rank rank, const TopologyLookup& topology_of) {
  const v1::RankStatus status = job.status(rank);
  const v1::Binding& binding = status.binding();
  std::string line =
      fmt::format("{} is {} CPUs {}", name_process(status),
                  binding.bound() ? "bound to" : "not bound, and may use", binding.cpus());
  if (binding.mem_policy() != v1::MEMORY_POLICY_NONE) {
    line += fmt::format(", memory {} {}", policy_word(binding.mem_policy()), binding.mems());
  }
  line += name_devices(binding);
  const Topology* topology = topology_of(status.host());
  if (const Result<CpuSet> cpus = CpuSet::parse(binding.cpus()); cpus && topology != nullptr) {
    line += ": " + topology->draw_binding(*cpus);
  }
  return line + "\n";
}

}  // namespace rankd
