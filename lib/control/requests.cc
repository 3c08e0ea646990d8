#include "lib/control/requests.h"

#include <algorithm>

#include "lib/base/text.h"

namespace rankd {
namespace {

constexpr size_t kLongestKey = 256;
// Longer times are as good as none, and would overflow in nanoseconds.
constexpr uint64_t kLongestTimeMs = uint64_t{100} * 365 * 24 * 3600 * 1000;

uint32_t size_asked(const v1::JobSpec& spec) {
  uint32_t size = 0;
  for (const v1::App& app : spec.apps()) size += app.placement().size();
  return size;
}

// New programs in the surroundings of the job that was submitted, on the hosts that it could use.
v1::JobSpec spawned_spec(const v1::JobSpec& root, const wire::Ask::Spawn& spawn) {
  v1::JobSpec spec = root;
  *spec.mutable_apps() = spawn.apps();
  spec.clear_overrides();
  spec.mutable_ending()->clear_timeout_ms();
  spec.mutable_streams()->clear_stdin_ranks();
  v1::Placement& placement = *spec.mutable_placement();
  placement.clear_layout();
  placement.clear_ranks();
  placement.set_if_busy(v1::IF_BUSY_FAIL);
  // The programs' arguments are not the user's to expand, so the output directory cannot be either.
  if (spec.expand()) spec.mutable_streams()->clear_output_directory();
  spec.set_expand(false);
  return spec;
}

Result<int> check_signal(uint32_t number) {
  if (number == 0 || number >= NSIG) return fail("{} is not a signal", number);
  return static_cast<int>(number);
}

Result<> check_key(const std::string& key) {
  if (key.size() > kLongestKey) {
    return fail("an idempotency key may have at most {} bytes", kLongestKey);
  }
  return {};
}

}  // namespace

void Requests::handle(ClientId client, const Caller& caller, const wire::Request& request) {
  Answer answer = dispatch(client, caller, request);
  if (!answer) {
    the_.actions.reply(client, make_refusal(answer.error()));
  } else if (*answer) {
    the_.actions.reply(client, **std::move(answer));
  }
}

Requests::Answer Requests::dispatch(ClientId client, const Caller& caller,
                                    const wire::Request& request) {
  const std::optional<uint32_t> owner = the_.settings.owner;
  if (owner && !caller.resource_manager && caller.user.uid() != *owner) {
    return fail_as(ErrorKind::kDenied, "this cluster serves only its owner, uid {}", *owner);
  }
  wire::Reply reply;
  switch (request.kind_case()) {
    case wire::Request::kRun:
      return run(client, caller, request.run());
    case wire::Request::kFail:
      the_.jobs.stop(
          *RANKD_TRY(open_job(caller, request.fail().job())),
          {.reason = v1::STOP_REASON_RUNTIME_ERROR, .message = request.fail().message()});
      reply.mutable_cancel_job();
      break;
    case wire::Request::kSubmitJob: {
      // Without a terminal, output can only be spooled.
      v1::SubmitJobRequest detached = request.submit_job();
      detached.mutable_spec()->set_detached(true);
      reply.mutable_submit_job()->set_job(RANKD_TRY(submit(caller, detached, 0, nullptr)).value);
      break;
    }
    case wire::Request::kPlanJob:
      *reply.mutable_plan_job() = RANKD_TRY(plan(caller, request.plan_job()));
      break;
    case wire::Request::kWatchJob:
      watch(client, *RANKD_TRY(open_job(caller, request.watch_job().job())),
            request.watch_job().offset(), !request.watch_job().no_follow());
      return std::nullopt;
    case wire::Request::kGetJob: {
      const JobRecord& record = RANKD_TRY(open_job(caller, request.get_job().job()))->record;
      *reply.mutable_get_job()->mutable_summary() = record.summary();
      if (record.result()) *reply.mutable_get_job()->mutable_result() = *record.result();
      break;
    }
    case wire::Request::kListRanks:
      *reply.mutable_list_ranks() = RANKD_TRY(list_ranks(caller, request.list_ranks()));
      break;
    case wire::Request::kListJobs:
      *reply.mutable_list_jobs() = RANKD_TRY(list_jobs(request.list_jobs()));
      break;
    case wire::Request::kSignalJob:
      RANKD_TRY(signal(caller, request.signal_job()));
      reply.mutable_signal_job();
      break;
    case wire::Request::kCancelJob:
      RANKD_TRY(cancel(caller, request.cancel_job()));
      reply.mutable_cancel_job();
      break;
    case wire::Request::kReadOutput:
      return read_output(client, caller, request.read_output());
    case wire::Request::kListNodes:
      *reply.mutable_list_nodes() = list_nodes(request.list_nodes());
      break;
    case wire::Request::kDrainNodes:
      RANKD_TRY(drain(caller, request.drain_nodes()));
      reply.mutable_drain_nodes();
      break;
    case wire::Request::kForgetNodes:
      RANKD_TRY(forget(caller, request.forget_nodes()));
      reply.mutable_forget_nodes();
      break;
    case wire::Request::kCreateAllocation:
      reply.mutable_create_allocation()->set_allocation(
          RANKD_TRY(allocate(caller, request.create_allocation())));
      break;
    case wire::Request::kReleaseAllocation:
      RANKD_TRY(release(caller, request.release_allocation().allocation()));
      reply.mutable_release_allocation();
      break;
    case wire::Request::kListAllocations:
      *reply.mutable_list_allocations() = RANKD_TRY(list_allocations(request.list_allocations()));
      break;
    case wire::Request::KIND_NOT_SET:
      return fail("the controller does not know this request; it may be older than the client");
  }
  return reply;
}

// Whoever breaks into a compute node gains only the users who already run there.
bool Requests::is_vouched_for(const Caller& caller) {
  if (the_.settings.owner || caller.resource_manager || caller.login) return true;
  const Node& node = the_.nodes.at(caller.node);
  const auto owns_job = [&](const auto& entry) {
    return the_.jobs.find(entry.first)->header.uid() == caller.user.uid();
  };
  const auto owns_allocation = [&](const auto& entry) {
    return the_.allocations.all().at(entry.first).uid() == caller.user.uid();
  };
  return std::ranges::any_of(node.jobs, owns_job) ||
         std::ranges::any_of(node.allocations, owns_allocation);
}

Result<> Requests::check_administrator(const Caller& caller) {
  if (the_.settings.owner || caller.resource_manager || (caller.login && caller.user.uid() == 0)) {
    return {};
  }
  return fail_as(ErrorKind::kDenied,
                 "only root on a login node, or a resource manager, may do that");
}

Result<> Requests::check_submitter(const Caller& caller, const v1::SubmitJobRequest& request) {
  const ControllerSettings& settings = the_.settings;
  if (!request.user().empty() && !caller.resource_manager) {
    return fail_as(ErrorKind::kDenied, "only a resource manager may name the user");
  }
  if (settings.owner && caller.user.uid() != *settings.owner) {
    return fail_as(ErrorKind::kDenied, "this cluster runs jobs only as uid {}", *settings.owner);
  }
  if (!settings.owner && caller.user.uid() == 0 && !settings.allow_root) {
    return fail_as(ErrorKind::kDenied,
                   "this cluster does not run jobs as root; see allow_root in rankctld.toml");
  }
  if (!is_vouched_for(caller)) {
    return fail_as(ErrorKind::kDenied,
                   "{} is a compute node, and you have no job or allocation on it; submit from a "
                   "login node",
                   caller.node);
  }
  RANKD_TRY(check_key(request.idempotency_key()));
  const v1::Ending& ending = request.spec().ending();
  if (std::max(ending.timeout_ms(), ending.grace_ms()) > kLongestTimeMs) {
    return fail("a timeout or grace period may be at most 100 years");
  }
  return {};
}

Result<> Requests::check_allocation(const Caller& caller, uint64_t id) {
  if (id == 0) return {};
  const v1::Allocation* allocation = RANKD_TRY(the_.allocations.find(id));
  if (the_.allocations.all().at(id).uid() == caller.user.uid()) return {};
  return fail_as(ErrorKind::kDenied, "allocation {} is for {}", id, allocation->user());
}

Result<Job*> Requests::open_job(const Caller& caller, uint64_t id) {
  Job* job = the_.jobs.find(JobId(id));
  if (job == nullptr) {
    if (the_.archive == nullptr) return fail_as(ErrorKind::kNotFound, "there is no job {}", id);
    if (!archived_ || archived_->id() != JobId(id)) {
      archived_.emplace(RANKD_TRY(the_.archive->load_job(JobId(id))));
    }
    job = &*archived_;
  }
  const bool owns = job->header.uid() == caller.user.uid() &&
                    (job->header.origin() == caller.node || is_vouched_for(caller));
  if (check_administrator(caller) || owns) return job;
  return fail_as(ErrorKind::kDenied, "job {} belongs to {}{}", id, job->record.owner().name(),
                 job->header.uid() == caller.user.uid() ? "; reach it from a login node" : "");
}

Result<std::optional<JobId>> Requests::find_key(uint32_t uid, const std::string& key) {
  if (key.empty()) return std::nullopt;
  for (const auto& [id, job] : the_.jobs.all()) {
    if (job.header.uid() == uid && job.header.key() == key) return id;
  }
  if (the_.archive == nullptr) return std::nullopt;
  return the_.archive->find_job(uid, key);
}

Result<JobId> Requests::submit(const Caller& caller, const v1::SubmitJobRequest& request,
                               uint64_t parent, const std::function<void(Job&)>& on_created) {
  if (const auto known = RANKD_TRY(find_key(caller.user.uid(), request.idempotency_key()))) {
    return *known;
  }
  RANKD_TRY(check_submitter(caller, request));
  wire::JobHeader header;
  header.set_uid(caller.user.uid());
  header.set_key(request.idempotency_key());
  header.set_origin(caller.node);
  header.set_allocation(request.allocation());
  if (const Job* outer = the_.jobs.find(JobId(parent));
      outer != nullptr && !outer->ended() && outer->header.uid() == header.uid()) {
    header.set_parent(parent);
    header.set_allocation(outer->header.allocation());
  } else {
    RANKD_TRY(check_allocation(caller, header.allocation()));
  }

  Result<v1::Plan> planned = the_.queue.plan(header, request.spec());
  if (!planned &&
      (planned.error().kind != ErrorKind::kBusy || !JobQueue::may_wait(header, request.spec()))) {
    return Failure(planned.error());
  }
  if (!planned) RANKD_TRY(the_.queue.check_room(header.uid()));
  Job& job = create(std::move(header), request.spec(), caller.user);
  if (on_created) on_created(job);
  the_.queue.admit(job, std::move(planned));
  return job.id();
}

Job& Requests::create(wire::JobHeader header, const v1::JobSpec& spec, const v1::User& owner) {
  header.set_job(++last_job_);
  header.set_secret(the_.settings.make_secret());
  header.set_name_space("rankd-" + the_.settings.make_secret());
  return the_.jobs.create(header, spec, owner);
}

Result<JobId> Requests::spawn(const Job& spawner, const wire::Ask& ask) {
  const Job& root = the_.jobs.root_of(spawner);
  if (root.record.first_stop()) return fail_as(ErrorKind::kConflict, "the job is being stopped");
  wire::JobHeader header;
  header.set_uid(root.header.uid());
  header.set_origin(root.header.origin());
  header.set_allocation(root.header.allocation());
  header.set_parent(root.id().value);
  header.mutable_spawner()->set_name_space(spawner.header.name_space());
  header.mutable_spawner()->set_rank(ask.rank());
  uint32_t ranks_so_far = root.record.size();
  for (const JobRecord& child : root.record.spawned()) ranks_so_far += size_asked(child.spec());
  for (const JobId id : root.children)
    ranks_so_far += size_asked(the_.jobs.find(id)->record.spec());
  header.set_first_output_rank(ranks_so_far);

  const v1::JobSpec spec = spawned_spec(root.record.spec(), ask.spawn());
  v1::Plan plan = RANKD_TRY(the_.queue.plan(header, spec));
  Job& job = create(std::move(header), spec, root.record.owner());
  the_.queue.admit(job, std::move(plan));
  return job.id();
}

Requests::Answer Requests::run(ClientId client, const Caller& caller,
                               const wire::RunRequest& request) {
  if (request.submit().spec().detached()) return fail("a detached job has no terminal");
  bool attached = false;
  const auto attach = [&](Job& job) {
    attached = true;
    job.terminal = client;
    job.abandon_ns = kNever;
    wire::Reply reply;
    reply.mutable_attached()->set_job(job.id().value);
    the_.actions.reply(client, std::move(reply));
    the_.jobs.route_terminal(job);
    watch(client, job, request.offset(), true);
  };
  // A client that has seen events is coming back, and must never start the job anew.
  if (request.offset() > 0 &&
      !RANKD_TRY(find_key(caller.user.uid(), request.submit().idempotency_key()))) {
    return fail_as(ErrorKind::kNotFound, "the controller no longer has a record of the job");
  }
  const JobId id = RANKD_TRY(submit(caller, request.submit(), request.parent(), attach));
  if (attached) return std::nullopt;
  Job& job = *RANKD_TRY(open_job(caller, id.value));
  if (job.header.origin() != caller.node || job.record.spec().detached()) {
    return fail_as(ErrorKind::kConflict, "the key belongs to job {}", id.value);
  }
  attach(job);
  return std::nullopt;
}

void Requests::client_gone(ClientId client) {
  const auto entry = watching_.extract(client);
  Job* job = entry ? the_.jobs.find(entry.mapped()) : nullptr;
  if (job == nullptr) return;
  job->watchers.erase(client);
  if (job->terminal != client) return;
  job->terminal.reset();
  the_.jobs.stop(*job, {v1::STOP_REASON_ABANDONED, SIGKILL, "its rankrun is gone", true});
}

void Requests::link_gone(LinkId link) {
  auto entry = watching_.lower_bound({link, 0});
  for (; entry != watching_.end() && entry->first.link == link; entry = watching_.erase(entry)) {
    Job* job = the_.jobs.find(entry->second);
    if (job == nullptr) continue;
    job->watchers.erase(entry->first);
    if (job->terminal != entry->first) continue;
    job->terminal.reset();
    job->abandon_ns = the_.now_ns + the_.settings.silence_limit_ns;
  }
  std::erase_if(spool_reads_, [&](const auto& read) {
    if (read.second.link != link) return false;
    the_.actions.reply(read.second.client,
                       make_refusal({ErrorKind::kUnavailable, "the node went out of contact"}));
    return true;
  });
}

Result<> Requests::signal(const Caller& caller, const v1::SignalJobRequest& request) {
  const Job& job = *RANKD_TRY(open_job(caller, request.job()));
  const int number = RANKD_TRY(check_signal(request.signal()));
  if (job.ended() || !job.record.planned()) {
    return fail_as(ErrorKind::kConflict, "job {} has {}", request.job(),
                   job.ended() ? "ended" : "not started");
  }
  the_.jobs.signal(job, number);
  return {};
}

Result<> Requests::cancel(const Caller& caller, const v1::CancelJobRequest& request) {
  Job& job = *RANKD_TRY(open_job(caller, request.job()));
  const int fallback = request.force() ? SIGKILL : SIGTERM;
  const int number = request.signal() == 0 ? fallback : RANKD_TRY(check_signal(request.signal()));
  const std::string who = caller.resource_manager ? "a resource manager" : caller.user.name();
  the_.jobs.stop(job, {v1::STOP_REASON_CANCELLED, number, "cancelled by " + who, request.force()});
  return {};
}

Result<uint64_t> Requests::allocate(const Caller& caller,
                                    const v1::CreateAllocationRequest& request) {
  if (!caller.resource_manager) {
    return fail_as(ErrorKind::kDenied, "only a resource manager may make an allocation");
  }
  if (const std::string& key = request.idempotency_key(); !key.empty()) {
    RANKD_TRY(check_key(key));
    std::optional<uint64_t> known = the_.allocations.find_key(key);
    if (!known && the_.archive != nullptr) known = RANKD_TRY(the_.archive->find_allocation(key));
    if (known) return *known;
  }
  return the_.allocations.create(request.allocation(), caller.user.uid(),
                                 request.idempotency_key());
}

Result<> Requests::release(const Caller& caller, uint64_t allocation) {
  RANKD_TRY(check_administrator(caller));
  RANKD_TRY(the_.allocations.release(allocation));
  for (auto& [id, job] : the_.jobs.all()) {
    if (job.header.allocation() != allocation) continue;
    the_.jobs.stop(job, {.reason = v1::STOP_REASON_CANCELLED,
                         .message = fmt::format("allocation {} was released", allocation)});
  }
  the_.queue.retry();
  return {};
}

}  // namespace rankd
