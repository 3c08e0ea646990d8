#include "lib/session/run/preload_job.h"

#include "lib/model/placement/planner.h"

namespace rankd {
namespace {

v1::JobSpec spec_of_preload_job(const v1::JobSpec& sweep) {
  v1::JobSpec spec;
  spec.set_name("preload");
  spec.mutable_preload()->set_holds_only(true);
  spec.mutable_ending()->set_keep_going(true);
  // Listings show this in place of a program.
  spec.add_apps()->add_argv("(files)");
  v1::Placement& placement = *spec.mutable_placement();
  placement.set_if_busy(v1::IF_BUSY_SHARE);
  *placement.mutable_excluded_hosts() = sweep.placement().excluded_hosts();
  // On a system cluster, the shepherd that receives the files is confined to the rank's CPUs.
  placement.mutable_layout()->set_cpus_per_rank(1);
  placement.mutable_layout()->mutable_mapping()->set_ranks_per_node(1);
  for (const std::string& host : named_hosts(sweep)) placement.add_hosts()->set_name(host);
  return spec;
}

// Whether each host has the files, or has been lost.
bool has_settled(const JobRecord& job) {
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (!job.has_started(rank) && job.outcome(rank) != v1::OUTCOME_LOST) return false;
  }
  return job.planned() && !job.first_stop();
}

}  // namespace

PreloadJob::PreloadJob(const RunContext& context, Callbacks callbacks)
    : context_(context),
      callbacks_(std::move(callbacks)),
      job_(
          context.clock, context.cluster.open_another(),
          {.on_event = std::bind_front(&PreloadJob::handle_event, this),
           .on_packet =
               [this](const PacketView& packet) {
                 if (packet.segment().preload()) sender_.handle_packet(packet);
               },
           .on_left = [this](const v1::JobResult& result) { callbacks_.on_over(result.message()); },
           .on_overdue = [](int /*signal*/) {},
           .on_signal_sent = [] {},
           .is_writing = [] { return false; },
           .on_contact =
               [this](const std::string& outage) {
                 if (!is_ready_ && !outage.empty()) callbacks_.say(outage + "; still trying");
               }}),
      sender_(context.loop, job_, context.run.preload_files) {
  job_.submit(spec_of_preload_job(context.run.spec), context.parent, context.run.allocation);
}

void PreloadJob::handle_event(const v1::JobEvent& event) {
  sender_.handle_event(event);
  if (event.has_warning()) callbacks_.say(event.warning());
  if (event.has_ended()) {
    callbacks_.on_over(describe_result(job_.record(), event.ended()));
  } else if (has_settled(job_.record()) && !std::exchange(is_ready_, true)) {
    callbacks_.on_ready();
  }
}

void PreloadJob::serve(v1::JobSpec& task) const {
  const JobRecord& job = job_.record();
  task.mutable_preload()->set_carrier(job.id().value);
  const bool names_hosts = !named_hosts(task).empty();
  for (uint32_t index = 0; const v1::NodePlan& node : job.plan().nodes()) {
    if (!names_hosts) task.mutable_placement()->add_hosts()->set_name(node.host());
    if (job.all_ended_on(index++)) task.mutable_placement()->add_excluded_hosts(node.host());
  }
}

}  // namespace rankd
