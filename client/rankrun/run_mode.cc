#include "client/rankrun/run_mode.h"

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/client/cluster_socket.h"
#include "lib/client/own_daemons.h"
#include "lib/model/formats/parent_rank.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/job/repeated_fields.h"

namespace rankd {
namespace {

// Empty if a cluster is to be used, should there be one.
std::string_view reason_against_cluster(const Invocation& run, const Environment& environment) {
  if (run.standalone) return "--standalone was given";
  if (run.spec.placement().within_parent())
    return environment.get(kStandaloneVariable) ? "it runs inside a rank of another" : "";
  // The system's cluster would take the ranks out of the scheduler's cgroup.
  const bool is_named =
      !environment.get(kSocketVariable).value_or("").empty() || run.allocation != 0;
  return !is_named && find_scheduler(environment) ? "this is a scheduler's allocation" : "";
}

RunMode use_cluster(std::string socket, const Environment& environment, v1::JobSpec& spec) {
  keep_if(*spec.mutable_environment(), [](std::string_view entry) {
    return entry.substr(0, entry.find('=')) != kStandaloneVariable;
  });
  std::string explanation =
      fmt::format("using the cluster at {}, because {}", socket,
                  environment.get(kSocketVariable) == socket ? "RANKD_SOCKET names it"
                                                             : "this host is one of its nodes");
  const auto parent = parse_number<uint64_t>(environment.get("RANKD_JOB").value_or(""));
  return {.socket = std::move(socket),
          .parent = parent.value_or(0),
          .explanation = std::move(explanation)};
}

// A job that names no other host starts fastest as a child of the batch script. This says why it
// must be in a Slurm step all the same, and is empty if it need not.
std::string_view reason_for_slurm_step(const v1::JobSpec& spec, const Environment& environment) {
  if (spec.placement().within_parent() || !is_in_slurm_job(environment) ||
      is_in_slurm_step(environment)) {
    return "";
  }
  // Slurm with cgroups kills a batch script's children as soon as the script has ended.
  if (spec.ending().grace_ms() > 0) return "only a Slurm step's ranks are sure of their --grace";
  const bool has_slingshot = !list_directory("/sys/class/cxi").empty() &&
                             !environment.get("SLURM_NETWORK").value_or("").contains("no_vni");
  return has_slingshot ? "only a Slurm step has Slingshot's credentials" : "";
}

RunMode use_own_controller(std::string_view reason, const Environment& environment,
                           v1::JobSpec& spec) {
  spec.add_environment(fmt::format("{}=1", kStandaloneVariable));
  if (spec.placement().within_parent()) {
    // The parent may know this host by another name. Its CPUs are our own mask, which may have
    // been widened since it started.
    v1::HostGrant& grant = *spec.mutable_placement()->mutable_grant(0);
    grant.set_name(host_name());
    grant.clear_cpus();
    // A cluster's node may hide the other GPUs, and then ours have other numbers here. So do
    // MIG instances, which are numbered in the order of their list.
    if (!environment.get(kStandaloneVariable) ||
        environment.get("CUDA_VISIBLE_DEVICES").value_or("").contains("MIG-"))
      grant.clear_gpus();
  }
  const std::string_view for_daemons = OwnDaemons::are_needed(spec, environment)
                                           ? "it names other hosts"
                                           : reason_for_slurm_step(spec, environment);
  if (reason.empty()) reason = "no cluster is configured";
  if (for_daemons.empty()) {
    return {.explanation = fmt::format(
                "running without daemons, because the job names no other host and {}", reason)};
  }
  return {.own = Deployment::Mode::kJobDaemons,
          .explanation =
              fmt::format("starting daemons for this job, because {} and {}", for_daemons, reason)};
}

}  // namespace

RunMode choose_run_mode(Invocation& run, const Environment& environment) {
  const std::string_view reason = reason_against_cluster(run, environment);
  std::optional<std::string> socket =
      reason.empty() ? find_cluster_socket(environment) : std::nullopt;
  if (socket) return use_cluster(*std::move(socket), environment, run.spec);
  run.allocation = 0;
  return use_own_controller(reason, environment, run.spec);
}

Result<> check_run_mode(const Invocation& run, const RunMode& mode) {
  if (mode.socket && run.silence_limit_ms != 0) {
    return fail(
        "--silence-limit is for a job's own daemons, and this run uses a cluster, which has its "
        "own "
        "limit; leave it out, or add --standalone");
  }
  if (mode.socket) return {};
  if (run.spec.detached() && !run.is_dry_run())
    return fail("--detach needs a cluster; start one with `rankctl up`, and set RANKD_SOCKET");
  if (run.insists_on_allocation) return fail("--allocation needs a cluster, and this run has none");
  if (!run.needs_cluster.empty() && !run.is_dry_run()) {
    return fail(
        "{} needs a cluster, whose jobs share their published names; start one with `rankctl up`",
        run.needs_cluster);
  }
  return {};
}

bool tasks_share_cores(const Invocation& run, const RunMode& mode) {
  const v1::Placement& placement = run.spec.placement();
  return run.spec.has_task() && ((mode.parent != 0 && !placement.within_parent()) ||
                                 placement.if_busy() == v1::IF_BUSY_SHARE);
}

}  // namespace rankd
