#include "lib/controller/logic/submissions.h"

#include <algorithm>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/controller/logic/audit.h"
#include "lib/controller/logic/entitlements.h"
#include "lib/model/job/labels.h"
#include "lib/model/job/preparation.h"
#include "lib/model/job/retry_policy.h"
#include "lib/model/job/vanished_launcher.h"

namespace rankd {
namespace {

// Longer times are as good as none, and would overflow in nanoseconds.
constexpr uint64_t kLongestTimeMs = uint64_t{100} * 365 * 24 * 3600 * 1000;

uint32_t size_asked(const v1::JobSpec& spec) {
  uint32_t size = 0;
  for (const v1::App& app : spec.apps()) size += app.placement().size();
  return size;
}

// New programs in the surroundings of the job that was submitted, on the hosts that it could use.
v1::JobSpec spawned_spec(const JobRecord& root, const wire::RankRequest::Spawn& spawn) {
  v1::JobSpec spec = root.spec();
  // A family has one universe, whatever part of it the new job is placed on.
  spec.set_universe_size(std::max(
      root.size(), spec.universe_size() != 0 ? spec.universe_size() : root.plan().slots()));
  *spec.mutable_apps() = spawn.apps();
  if (spec.has_task() && spec.task().sweep() == 0) spec.mutable_task()->set_sweep(root.id().value);
  spec.clear_overrides();
  spec.clear_hold();
  spec.clear_restarts();
  spec.mutable_ending()->clear_timeout_ms();
  spec.mutable_streams()->clear_stdin_ranks();
  spec.mutable_streams()->clear_pty();
  spec.clear_environment_preset();
  if (brings_files(spec)) spec.mutable_preload()->set_carrier(root.id().value);
  v1::Placement& placement = *spec.mutable_placement();
  placement.clear_layout();
  placement.clear_ranks();
  placement.clear_spares();
  placement.clear_former_hosts();
  placement.clear_replacements();
  for (const std::string& spare : root.plan().spares()) placement.add_excluded_hosts(spare);
  for (const v1::Replacement& made : root.plan().replacements())
    placement.add_excluded_hosts(made.host());
  placement.clear_shares_hosts_from();
  placement.set_if_busy(v1::IF_BUSY_FAIL);
  // The programs' arguments are not the user's to expand, so the output directory cannot be either.
  if (spec.expand()) spec.mutable_streams()->clear_output_directory();
  spec.set_expand(false);
  return spec;
}

Result<> check_ending(const v1::Ending& ending) {
  if (const uint32_t signal = std::max(ending.timeout_signal(), ending.warn_signal());
      signal >= NSIG)
    return fail("there is no signal {}", signal);
  if (std::max({ending.timeout_ms(), ending.idle_timeout_ms(), ending.grace_ms(),
                ending.warn_before_ms()}) <= kLongestTimeMs)
    return {};
  return fail("a timeout or grace period may be at most 100 years");
}

// Such a job is planned as if every core were free, so its plan must hold none.
Result<> check_file_holder(const v1::JobSpec& spec) {
  if (!only_holds_files(spec) || spec.placement().if_busy() == v1::IF_BUSY_SHARE) return {};
  return fail("a job that only holds files must have IF_BUSY_SHARE");
}

}  // namespace

Result<JobId> Submissions::submit(const Caller& caller, const v1::SubmitJobRequest& request,
                                  uint64_t parent, const std::function<void(Job&)>& on_created) {
  if (const auto known =
          RANKD_TRY(history_.find_job_key(caller.user.uid(), request.idempotency_key()))) {
    return *known;
  }
  RANKD_TRY(rights_.check_may_submit(caller, request));
  RANKD_TRY(check_ending(request.spec().ending()));
  RANKD_TRY(check_file_holder(request.spec()));
  RANKD_TRY(check_restarts(request.spec()));
  RANKD_TRY(check_labels(request.spec().labels()));
  wire::JobHeader header;
  header.set_uid(caller.user.uid());
  header.set_key(request.idempotency_key());
  header.set_origin(caller.node);
  header.set_allocation(request.allocation());
  if (const Job* outer = jobs_.find(JobId(parent));
      outer != nullptr && !outer->ended() && Rights::may_nest_in(caller, *outer) &&
      (request.allocation() == 0 || request.allocation() == outer->header.allocation())) {
    header.set_parent(parent);
    header.set_allocation(outer->header.allocation());
  } else {
    RANKD_TRY(rights_.check_may_run_in(caller, header.allocation()));
  }
  const v1::User owner = RANKD_TRY(rights_.admit_from_node(caller, header));
  RANKD_TRY(rights_.check_is_allocated(header.allocation()));
  RANKD_TRY(quotas_.limit_time(owner, request.spec().ending(), header));

  const v1::Placement& placement = request.spec().placement();
  const bool names_its_host = placement.within_parent() && !placement.grant().empty();
  const std::optional<v1::JobSpec> renumbered =
      with_host_gpu_numbers(nodes_.find(names_its_host ? placement.grant(0).name() : caller.node),
                            ledger_, JobId(parent), request.spec());
  const v1::JobSpec& spec = renumbered ? *renumbered : request.spec();
  Result<v1::Plan> planned = queue_.plan(header, spec, &owner);
  if (!planned && (!is_busy(planned) || !JobQueue::may_wait(header, spec))) {
    return Failure(planned.error());
  }
  if (!planned) RANKD_TRY(queue_.check_room(owner));
  Job& job = create(std::move(header), spec, owner);
  if (!settings_.standalone) actions_.log.push_back(audit_submission(caller, job));
  if (on_created) on_created(job);
  queue_.admit(job, std::move(planned));
  return job.id();
}

Job& Submissions::create(wire::JobHeader header, const v1::JobSpec& spec, const v1::User& owner) {
  header.set_job(++last_job_);
  header.set_secret(settings_.make_secret());
  header.set_name_space("rankd-" + settings_.make_secret());
  return jobs_.create(header, spec, owner);
}

Job& Submissions::create_next_attempt(const Job& failed, const v1::JobSpec& spec) {
  wire::JobHeader header = failed.header;
  header.clear_key();
  Job& job = create(std::move(header), spec, failed.record.owner());
  actions_.log.push_back(fmt::format("job {} runs in the place of job {}, as attempt {}",
                                     job.id().value, failed.id().value, spec.attempt()));
  return job;
}

Result<JobId> Submissions::submit_detached(const Caller& caller, v1::SubmitJobRequest request) {
  v1::JobSpec& spec = *request.mutable_spec();
  spec.set_detached(true);
  if (spec.has_restarts()) {
    spec.mutable_restarts()->clear_history();
    spec.set_attempt(0);
  }
  return submit(caller, request, 0, nullptr);
}

Result<> Submissions::run(ClientId client, const Caller& caller, const wire::RunRequest& request) {
  if (request.submit().spec().detached()) return fail("a detached job has no launcher");
  bool attached = false;
  const auto attach = [&](Job& job) {
    attached = true;
    watchers_.attach_launcher(client, job, request.offset());
  };
  // A client that has seen events is coming back, and must never start the job anew.
  if (request.offset() > 0 &&
      !RANKD_TRY(history_.find_job_key(caller.user.uid(), request.submit().idempotency_key()))) {
    return fail_as(ErrorKind::kNotFound, "the controller no longer has a record of the job");
  }
  const JobId id = RANKD_TRY(submit(caller, request.submit(), request.parent(), attach));
  if (attached) return {};
  Job& job = *RANKD_TRY(history_.find(id));
  // Only the job's own rankrun knows the key.
  if (job.header.origin() != caller.node || job.record.spec().detached()) {
    return fail_as(ErrorKind::kConflict, "the key belongs to job {}", id.value);
  }
  // The client has seen more events than the job has, so the store must be an old copy.
  if (request.offset() > job.events.size() && !is_for_vanished_launcher(request)) {
    return fail_as(ErrorKind::kNotFound, "the controller has lost a part of the job's record");
  }
  attach(job);
  return {};
}

Result<JobId> Submissions::spawn(const Job& spawner, const wire::RankRequest& request) {
  const Job& root = jobs_.root_of(spawner);
  if (root.record.first_stop()) return fail_as(ErrorKind::kConflict, "the job is being stopped");
  RANKD_TRY(root.check_has_variables());
  wire::JobHeader header;
  header.set_uid(root.header.uid());
  header.set_origin(root.header.origin());
  header.set_allocation(root.header.allocation());
  header.set_allowed_hosts(root.header.allowed_hosts());
  header.set_parent(root.id().value);
  header.mutable_spawner()->set_name_space(spawner.header.name_space());
  header.mutable_spawner()->set_rank(request.rank());
  *header.mutable_spawn_pairs() = request.spawn().pairs();
  uint32_t ranks_so_far = root.record.size();
  for (const JobRecord& child : root.record.spawned()) ranks_so_far += size_asked(child.spec());
  for (const JobId id : root.children) ranks_so_far += size_asked(jobs_.find(id)->record.spec());
  header.set_first_output_rank(ranks_so_far);

  const v1::JobSpec spec = spawned_spec(root.record, request.spawn());
  v1::Plan plan = RANKD_TRY(queue_.plan(header, spec, &root.record.owner()));
  Job& job = create(std::move(header), spec, root.record.owner());
  actions_.log.push_back(audit_spawn(job));
  queue_.admit(job, std::move(plan));
  return job.id();
}

Result<v1::PlanJobResponse> Submissions::plan(const Caller& caller,
                                              const v1::PlanJobRequest& request) {
  RANKD_TRY(rights_.check_may_plan_in(caller, request.allocation()));
  const v1::JobSpec& spec = request.spec();
  wire::JobHeader header;
  header.set_uid(caller.user.uid());
  header.set_origin(caller.node);
  header.set_allocation(request.allocation());
  const v1::User* owner = caller.resource_manager ? nullptr : &caller.user;
  if (owner != nullptr) RANKD_TRY(quotas_.limit_time(*owner, spec.ending(), header));
  // A dry run does not name its parent, which holds the cores that it is to run on.
  Result<v1::Plan> planned = spec.placement().within_parent() ? queue_.plan_idle(header, spec)
                                                              : queue_.plan(header, spec, owner);
  if (is_busy(planned) && JobQueue::may_wait(header, spec)) {
    const std::string reason = planned.error().message;
    planned = queue_.plan_idle(header, spec);
    if (planned) planned->add_notices(to_valid_utf8("the job would wait first: " + reason));
  }
  v1::PlanJobResponse response;
  *response.mutable_plan() = RANKD_TRY(std::move(planned));
  return response;
}

}  // namespace rankd
