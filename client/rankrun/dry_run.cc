#include "client/rankrun/dry_run.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "client/rankrun/early_exit.h"
#include "client/rankrun/sweep_dry_run.h"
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

// `sweep` is null for a single job. For a sweep, the plan that is shown is that of its first task.
Result<> plan_and_show(Invocation run, const PreparedSweep* sweep, const TaskPlanner& plan,
                       const ClusterOffer& idle, const TopologyLookup& topology_of) {
  if (sweep == nullptr) return show_dry_run(run, RANKD_TRY(plan(run.spec)), topology_of);
  const PlannedTask first = RANKD_TRY(show_sweep_dry_run(run, *sweep, plan, idle));
  const bool needs_plan = sweep->tasks.succeeded() < sweep->tasks.size() || run.reports.document ||
                          (!run.reports.file.empty() && !is_csv_report(run.reports.file));
  if (!needs_plan) return {};
  run.spec = first.spec;
  return show_dry_run(run, first.plan, topology_of);
}

}  // namespace

Result<> dry_run_on_cluster(Loop& loop, const Invocation& run, const RunCluster& cluster,
                            const PreparedSweep* sweep) {
  return plan_and_show(
      run, sweep,
      std::bind_front(plan_on_cluster, std::ref(loop), std::cref(cluster), run.allocation),
      cluster.idle, std::cref(cluster.topologies));
}

Result<> dry_run_on_topology(Invocation run) {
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
  const TaskPlanner plan = [&](const v1::JobSpec& spec) { return plan_job(spec, offer); };
  const TopologyLookup topology_of = [&](const std::string& /*host*/) { return topology.get(); };
  std::unique_ptr<PreparedSweep> sweep;
  if (run.spec.has_task()) sweep = RANKD_TRY(prepare_run(run));
  return plan_and_show(run, sweep.get(), plan, offer, topology_of);
}

}  // namespace rankd
