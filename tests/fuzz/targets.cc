#include "tests/fuzz/targets.h"

#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/model/formats/host_file.h"
#include "lib/model/formats/intel_pinning.h"
#include "lib/model/formats/layout_words.h"
#include "lib/model/formats/rankfile.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/placement/planner.h"

namespace rankd {
namespace {

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "violated: {}\n", what);
  std::abort();
}

template <typename T>
bool accepted(const Result<T>& result) {
  require(result || !result.error().message.empty(), "a refusal has a message");
  return result.has_value();
}

// n1 has a job on it, and n2 has a grant with holes.
ClusterOffer make_offer() {
  const auto cpus = [](std::string_view list) { return CpuSet::parse(list).value(); };
  const std::vector<GpuDevice> gpus = {{GpuVendor::kAmd, Gpu(0), cpus("0-7")},
                                       {GpuVendor::kAmd, Gpu(1), cpus("8-15")}};
  const auto machine =
      Topology::from_description("package:2 [numa] l3:2 core:2 pu:2", gpus, cpus("12-15")).value();
  return {.nodes = {{"n1", machine, machine->cpus(), machine->gpus(), {}, {{"job 1", cpus("4-5")}}},
                    {"n2", machine, cpus("0-2,5-13"), machine->gpus()}},
          .origin = "n1"};
}

void plan(v1::JobSpec spec) {
  static const ClusterOffer kOffer = make_offer();
  if (spec.apps().empty()) spec.add_apps();
  named_hosts(spec);
  const Result<v1::Plan> made = plan_job(spec, kOffer);
  if (!accepted(made)) return;
  for (const v1::NodePlan& node_plan : made->nodes()) {
    const NodeOffer& node = *std::ranges::find(kOffer.nodes, node_plan.host(), &NodeOffer::name);
    const CpuSet held = CpuSet::parse(node_plan.held_cpus()).value();
    require(node.holdings.empty() || !held.intersects(node.holdings.front().cpus),
            "no core is held twice");
    for (const uint32_t number : node_plan.bindings()) {
      const CpuSet cpus = CpuSet::parse(made->bindings(static_cast<int>(number)).cpus()).value();
      require(!cpus.empty() && node.cpus.includes(cpus), "a rank stays in its grant");
      require(held.includes(cpus) || spec.placement().if_busy() == v1::IF_BUSY_SHARE,
              "a rank's CPUs are held");
    }
  }
}

void plan_places(const Result<std::vector<v1::RankPlace>>& places) {
  if (!accepted(places)) return;
  v1::JobSpec spec;
  spec.mutable_placement()->mutable_ranks()->Add(places->begin(), places->end());
  plan(spec);
}

void plan_grant(const Result<std::vector<v1::HostGrant>>& grant) {
  if (!accepted(grant)) return;
  v1::JobSpec spec;
  spec.mutable_placement()->mutable_grant()->Add(grant->begin(), grant->end());
  plan(spec);
}

void plan_layout(const v1::Layout& layout) {
  for (const uint32_t size : {0, 3, 19}) {
    v1::JobSpec spec;
    spec.add_apps()->mutable_placement()->set_size(size);
    *spec.mutable_placement()->mutable_layout() = layout;
    spec.mutable_placement()->set_oversubscribe(size > 3);
    plan(spec);
  }
}

TextFile file_of(std::string_view input) { return {"input", std::string(input)}; }

Environment environment_of(std::string_view input) {
  Environment environment;
  environment.put_all(split(input, '\n'));
  // A target must not open the files that its input happens to name.
  environment.erase_if([](std::string_view name) { return name.ends_with("FILE"); });
  return environment;
}

}  // namespace

void fuzz_text_file(std::string_view input) {
  for (const auto syntax : {TextFile::Syntax::kPlain, TextFile::Syntax::kShell}) {
    size_t last = 0;
    const auto visit = [&](std::string_view line, size_t number) -> Result<> {
      require(!line.empty() && line == trim(line) && !line.contains('\n'), "a line is trimmed");
      require(std::exchange(last, number) < number, "lines ascend");
      return {};
    };
    accepted(file_of(input).for_each_line(visit, syntax));
  }
}

void fuzz_host_file(std::string_view input) {
  for (const Result<HostEntries>& entries :
       {parse_host_file(file_of(input)), parse_host_option(input)}) {
    if (!accepted(entries)) continue;
    v1::JobSpec spec;
    v1::Placement& placement = *spec.mutable_placement();
    placement.mutable_hosts()->Add(entries->hosts.begin(), entries->hosts.end());
    placement.mutable_excluded_hosts()->Add(entries->excluded.begin(), entries->excluded.end());
    placement.set_dialect(static_cast<v1::Dialect>(input.size() % 3));
    plan(spec);
  }
}

void fuzz_rankfile(std::string_view input) {
  for (const SlotNumbers numbers : {SlotNumbers::kLogicalCores, SlotNumbers::kOsCpus}) {
    const Result<Rankfile> file = parse_rankfile(file_of(input), numbers);
    if (accepted(file)) plan_places(file->places);
  }
}

void fuzz_scheduler(std::string_view input) {
  plan_places(parse_lsf_affinity_file(file_of(input)));
  plan_grant(parse_slot_file(file_of(input)));
  plan_grant(parse_pe_hostfile(file_of(input)));
  const Result<SchedulerAllocation> allocation = read_allocation(environment_of(input));
  if (accepted(allocation)) plan_grant(allocation->hosts);
}

void fuzz_layout_words(std::string_view input) {
  const std::vector<std::string_view> lines = split(trim(input), '\n');
  v1::Layout layout;
  if (!accepted(parse_map_by(lines[0], layout))) return;
  if (lines.size() > 1 && !accepted(parse_bind_to(lines[1], layout))) return;
  if (lines.size() > 2 && !accepted(parse_rank_by(lines[2], layout))) return;
  plan_layout(layout);
}

void fuzz_intel_pinning(std::string_view input) {
  v1::Layout layout;
  if (accepted(read_intel_pinning(environment_of(input), layout))) plan_layout(layout);
}

void fuzz_request(std::string_view input) {
  const google::protobuf::LogSilencer silence;
  v1::JobSpec spec;
  if (google::protobuf::TextFormat::ParseFromString(std::string(input), &spec)) plan(spec);
}

}  // namespace rankd
