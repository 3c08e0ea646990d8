#include "client/rankrun/dry_run.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "client/rankrun/early_exit.h"
#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/placement/planner.h"
#include "lib/report/placement_text.h"
#include "lib/report/report_file.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// Arithmetic such as %{8/rank} can fail for some ranks alone.
Result<> check_each_rank(const JobRecord& job) {
  const RankArguments arguments(job);
  for (Rank rank; rank.value < job.size() && job.spec().expand(); ++rank.value) {
    const Result<RankCommand> command = arguments.command(job.status(rank));
    if (!command) return fail("rank {}: {}", rank.value, command.error().message);
  }
  return {};
}

std::string this_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

Result<> show_dry_run(const Invocation& run, const v1::Plan& plan,
                      const TopologyLookup& topology_of) {
  const JobRecord job = JobRecord::dry_run(run.spec, plan);
  RANKD_TRY(check_commands(run.spec, job.size()));
  RANKD_TRY(check_each_rank(job));
  if (!run.reports.file.empty())
    RANKD_TRY(write_report_file(run.reports.file, job, std::nullopt, topology_of));
  for (const std::string& notice : plan.notices()) say_now(notice);

  Result<> written;
  const TextSink to_stdout = [&](std::string_view piece) {
    if (written && !write_all(STDOUT_FILENO, piece)) written = fail_errno("cannot write to stdout");
  };
  const TextSink to_stderr = [](std::string_view piece) { write_all(STDERR_FILENO, piece); };
  const TextSink& for_people = run.reports.document ? to_stderr : to_stdout;
  if (run.reports.document) {
    DocumentWriter(*run.reports.document, to_stdout).finish(job);
  } else {
    write_plan(job, to_stdout);
    if (run.display_map || run.report_bindings) to_stdout("\n");
  }
  if (run.display_map) write_map(job, topology_of, for_people);
  TextBuffer bindings(for_people);
  for (Rank rank; rank.value < job.size() && run.report_bindings; ++rank.value) {
    bindings << describe_binding(job, rank, topology_of);
  }
  bindings.flush();
  return written;
}

// `plan` is that of the first task, and `offer` has the idle nodes.
Result<> show_sweep_dry_run(Invocation run, const Items& items, const v1::Plan& plan,
                            const ClusterOffer& offer, const TopologyLookup& topology_of) {
  const int for_people = run.reports.document ? STDERR_FILENO : STDOUT_FILENO;
  if (items.size() > 0) run.spec = spec_of_task(run.spec, items, 0);
  write_all(for_people,
            describe_sweep_plan(run, items, plan, count_fitting_tasks(run.spec, offer)));
  if (!run.reports.document) write_all(STDOUT_FILENO, "\nThe first task has ");
  return show_dry_run(run, plan, topology_of);
}

}  // namespace

Result<> dry_run_on_cluster(Loop& loop, const Invocation& run, const RunCluster& cluster,
                            const PreparedSweep* sweep) {
  wire::Request request;
  *request.mutable_plan_job()->mutable_spec() = run.spec;
  request.mutable_plan_job()->set_allocation(run.allocation);
  const v1::Plan plan = RANKD_TRY(cluster.link->call(loop, request)).plan_job().plan();
  const TopologyLookup topology_of = std::cref(cluster.topologies);
  if (sweep == nullptr) return show_dry_run(run, plan, topology_of);
  return show_sweep_dry_run(run, sweep->items, plan, cluster.idle, topology_of);
}

Result<> dry_run_on_topology(const Invocation& run) {
  const std::string xml = RANKD_TRY(read_file(run.topology_file));
  Environment variables;
  variables.put_all(run.spec.environment());
  const std::string_view cuda_list = variables.get("CUDA_VISIBLE_DEVICES").value_or("");
  const auto topology = RANKD_TRY(within(run.topology_file, Topology::from_xml(xml, cuda_list)));
  std::vector<std::string> hosts = named_hosts(run.spec);
  ClusterOffer offer{.origin = this_host(), .standalone = run.standalone || hosts.empty()};
  if (hosts.empty()) hosts.push_back(offer.origin);
  for (bool has_origin = false; const std::string& host : hosts) {
    const bool is_origin = host == "localhost" || host == offer.origin;
    if (is_origin && std::exchange(has_origin, true)) continue;
    offer.nodes.push_back({.name = is_origin ? offer.origin : host,
                           .topology = topology,
                           .cpus = topology->cpus(),
                           .gpus = topology->gpus()});
  }
  const v1::Plan plan = RANKD_TRY(plan_job(run.spec, offer));
  const TopologyLookup topology_of = [&](const std::string& /*host*/) { return topology.get(); };
  if (!run.spec.has_task()) return show_dry_run(run, plan, topology_of);
  return show_sweep_dry_run(run, RANKD_TRY(read_items(run)), plan, offer, topology_of);
}

}  // namespace rankd
