// Machines, offers and command lines for the placement tests.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/cli/options/command_line.h"
#include "lib/model/placement/planner.h"

namespace rankd {

using Machine = std::shared_ptr<const Topology>;

inline CpuSet cpu_set(std::string_view text) { return CpuSet::parse(text).value(); }

// flat: 2 packages of 4 cores.
// smt: 2 packages of 2 NUMA nodes of 4 cores, where core c has CPUs c and c+16.
// hybrid: 2 performance cores (CPUs 0-3) and 2 efficiency cores (4-7).
// nvidia, amd, intel: flat, with GPUs 0-1 by the second package and GPUs 2-3 by the first.
// tiled: intel, where each card has 2 tiles.
inline Machine machine(std::string_view name) {
  if (name == "smt") {
    return Topology::from_description("package:2 l3:2 [numa] l2:4 core:1 pu:2(indexes=2*16:1*2)")
        .value();
  }
  if (name == "hybrid")
    return Topology::from_description("package:1 core:4 pu:2", {}, cpu_set("4-7")).value();
  const std::map<std::string_view, GpuVendor> vendors = {{"nvidia", GpuVendor::kNvidia},
                                                         {"amd", GpuVendor::kAmd},
                                                         {"intel", GpuVendor::kIntel},
                                                         {"tiled", GpuVendor::kIntel}};
  std::vector<GpuDevice> gpus;
  for (uint32_t number = 0; number < 4 && vendors.contains(name); ++number) {
    gpus.push_back({vendors.at(name), Gpu(number), cpu_set(number < 2 ? "4-7" : "0-3"),
                    fmt::format("GPU-{}abc-def", number)});
    if (name == "tiled") gpus.back().tiles = 2;
  }
  return Topology::from_description("package:2 [numa] core:4 pu:1", gpus).value();
}

// Idle nodes n1, n2, ... The request comes from n1.
inline ClusterOffer cluster_of(const Machine& each, size_t count) {
  ClusterOffer offer{.origin = "n1"};
  for (size_t number = 1; number <= count; ++number) {
    offer.nodes.push_back({fmt::format("n{}", number), each, each->cpus(), each->gpus()});
  }
  return offer;
}

// "[NAME=VALUE]... options", in which "~" stands for a space inside a word.
inline Result<v1::JobSpec> request(std::string_view line) {
  Environment environment;
  std::vector<std::string> args = {"rankrun"};
  for (const std::string_view written : split_words(line)) {
    std::string word(written);
    std::ranges::replace(word, '~', ' ');
    if (args.size() == 1 && !word.starts_with('-')) {
      environment.put(word);
    } else {
      args.push_back(word);
    }
  }
  args.emplace_back("app");
  return RANKD_TRY(parse_command_line(args, environment)).spec;
}

struct PlacedRank {
  const v1::NodePlan* node = nullptr;
  const v1::Binding* binding = nullptr;
};

inline std::map<uint32_t, PlacedRank> by_rank(const v1::Plan& plan) {
  std::map<uint32_t, PlacedRank> ranks;
  for (const v1::NodePlan& node : plan.nodes()) {
    for (int at = 0; at < node.ranks_size(); ++at) {
      ranks[node.ranks(at)] = {&node, &plan.bindings(static_cast<int>(node.bindings(at)))};
    }
  }
  return ranks;
}

// "n1: 0 1 n2: (0-7)" in rank order, with unbound ranks in brackets, memory as "/bind:0", GPUs
// as "/gpu:2" and network cards as "/nic:ib0". A failure is "error: ..." or "busy: ...".
inline std::string summary(const Result<v1::Plan>& plan) {
  if (!plan)
    return (plan.error().kind == ErrorKind::kBusy ? "busy: " : "error: ") + plan.error().message;
  std::string text;
  const v1::NodePlan* node = nullptr;
  for (const auto& [rank, placed] : by_rank(*plan)) {
    if (std::exchange(node, placed.node) != placed.node) text += fmt::format(" {}:", node->host());
    const v1::Binding& binding = *placed.binding;
    text += binding.bound() ? " " + binding.cpus() : " (" + binding.cpus() + ")";
    if (binding.mem_policy() != v1::MEMORY_POLICY_NONE) {
      const std::string policy = to_lower(v1::MemoryPolicy_Name(binding.mem_policy()));
      text += fmt::format("/{}:{}", policy.substr(policy.rfind('_') + 1), binding.mems());
    }
    if (!binding.gpus().empty()) text += "/gpu:" + binding.gpus();
    if (!binding.nics().empty()) text += "/nic:" + binding.nics();
  }
  return std::string(trim(text));
}

inline Result<v1::Plan> plan_line(std::string_view line, const ClusterOffer& offer) {
  return plan_job(RANKD_TRY(request(line)), offer);
}

// Makes the nodes hold what the plan holds, as the controller does for a later job of the same
// user.
inline void hold(const v1::Plan& plan, ClusterOffer& offer) {
  for (const v1::NodePlan& node : plan.nodes()) {
    std::ranges::find(offer.nodes, node.host(), &NodeOffer::name)
        ->holdings.push_back({.holder = "job 1",
                              .cpus = cpu_set(node.held_cpus()),
                              .gpus = GpuSet::parse(node.held_gpus()).value(),
                              .gpu_seats = GpuSeats::of(node)});
  }
}

// Plans a sweep's task, and holds its place if it fits.
inline std::string start_task(std::string_view line, ClusterOffer& offer) {
  v1::JobSpec spec = request(line).value();
  spec.mutable_task();
  const Result<v1::Plan> plan = plan_job(spec, offer);
  if (plan) hold(*plan, offer);
  return summary(plan);
}

// A new folder, which is the working directory for as long as this lives.
class ScratchFolder {
 public:
  ScratchFolder() : previous_(open_file(".", 0).value()) {
    if (mkdtemp(path_.data()) == nullptr || chdir(path_.c_str()) != 0) std::abort();
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    if (fchdir(previous_.get()) == 0) remove_tree(path_);
  }

  void write(const std::string& name, std::string_view text) const {
    const std::string path = path_ + "/" + name;
    make_directories(path.substr(0, path.rfind('/'))).value();
    write_file(path, text).value();
  }
  const std::string& path() const { return path_; }

 private:
  Fd previous_;
  std::string path_ = "/tmp/rankd-placement-XXXXXX";
};

}  // namespace rankd
