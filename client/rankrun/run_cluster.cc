#include "client/rankrun/run_cluster.h"

#include "client/rankrun/early_exit.h"
#include "lib/base/os/process.h"
#include "lib/launch/standalone/embedded_cluster.h"
#include "lib/report/report_file.h"

namespace rankd {
namespace {

Result<> check_logins(const Invocation& run, std::string_view why) {
  if (run.logins.empty()) return {};
  for (const std::string& host : named_hosts(run.spec))
    RANKD_TRY(check_own_login(host, run.logins.find(host), why));
  return {};
}

bool needs_topologies(const Invocation& run, const RunMode& mode) {
  return run.display_map || run.report_bindings || run.shows_usage ||
         is_html_report(run.reports.file) || tasks_share_cores(run, mode) ||
         (run.spec.has_task() && run.is_dry_run()) || !run.sweep.sizes.empty() ||
         !run.sweep.slots.empty();
}

}  // namespace

Result<RunCluster> open_cluster(Loop& loop, const Invocation& run, const RunMode& mode,
                                const Environment& environment, SlurmSignals* slurm,
                                VerboseLog& verbose) {
  RunCluster cluster;
  if (mode.socket) {
    RANKD_TRY(check_logins(run, "a cluster runs a job as its caller"));
    cluster.link = RANKD_TRY(link_to_cluster(loop, *mode.socket));
    verbose.end_stage("connecting");
  } else if (mode.own == Deployment::Mode::kJobDaemons) {
    // The step that relays Slurm's signals costs no time if it starts along with the daemons' step.
    if (slurm != nullptr) slurm->start_now();
    cluster.daemons =
        RANKD_TRY(OwnDaemons::start(loop, {run.spec, run.logins, run.rsh, environment, say_now,
                                           run.verbose, run.access, run.silence_limit_ms}));
    verbose.end_stage("starting the daemons");
    cluster.link = RANKD_TRY(link_to_cluster(loop, cluster.daemons->socket()));
    verbose.end_stage("connecting");
  } else {
    RANKD_TRY(check_logins(run, "it is this host"));
    cluster.link = RANKD_TRY(link_to_this_host(loop, run.spec, run.is_dry_run()));
    verbose.end_stage("discovering this host");
  }
  if (needs_topologies(run, mode)) {
    cluster.topologies = RANKD_TRY(
        Topologies::fetch(std::bind_front(&JobLink::call, cluster.link.get(), std::ref(loop))));
  }
  cluster.idle = {cluster.topologies.in_service(), host_name(), !mode.socket};
  return cluster;
}

Result<v1::Plan> plan_on_cluster(Loop& loop, const RunCluster& cluster, uint64_t allocation,
                                 const v1::JobSpec& spec) {
  wire::Request request;
  *request.mutable_plan_job()->mutable_spec() = spec;
  request.mutable_plan_job()->set_allocation(allocation);
  return RANKD_TRY(cluster.link->call(loop, request)).plan_job().plan();
}

}  // namespace rankd
