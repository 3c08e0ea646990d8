#include "lib/controller/logic/request_router.h"

#include <csignal>

#include "lib/base/os/signals.h"
#include "lib/controller/logic/audit.h"
#include "lib/controller/logic/listings.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

Result<int> check_signal(uint32_t number) {
  if (number == 0 || number >= NSIG) return fail("{} is not a signal", number);
  return static_cast<int>(number);
}

// Each signal is stored with its job. A suspended job can always be resumed.
Result<> check_room_for_signal(const Job& job, const v1::SignalJobRequest& request) {
  constexpr size_t kLongestSignalKey = 256;
  constexpr uint64_t kMostSignals = 100'000;
  if (request.idempotency_key().size() > kLongestSignalKey)
    return fail("an idempotency key may have at most {} bytes", kLongestSignalKey);
  const bool resumes = request.signal() == SIGCONT && job.signals.suspended_by();
  if (job.signals.count() < kMostSignals || resumes) return {};
  return fail_as(ErrorKind::kOverLimit, "job {} has been sent {} signals, and takes no more",
                 request.job(), kMostSignals);
}

void hide_private_item(const Rights& rights, const Caller& caller, v1::JobSummary& job) {
  if (job.has_task() && !rights.may_see_item(caller, job)) job.mutable_task()->clear_item();
}

}  // namespace

void RequestRouter::handle(ClientId client, const Caller& caller, const wire::Request& request) {
  wire::Reply reply;
  if (const Result<> done = dispatch(client, caller, request, reply); !done) {
    reply = make_refusal(done.error());
    if (done.error().kind == ErrorKind::kDenied || done.error().kind == ErrorKind::kOverLimit)
      parts_.actions.log.push_back(audit_refusal(caller, request, done.error()));
  }
  if (reply.kind_case() != wire::Reply::KIND_NOT_SET)
    parts_.actions.reply(client, std::move(reply));
}

Result<> RequestRouter::dispatch(ClientId client, const Caller& caller,
                                 const wire::Request& request, wire::Reply& reply) {
  RANKD_TRY(parts_.rights.check_served(caller, request));
  switch (request.kind_case()) {
    case wire::Request::kRun:
      return parts_.submissions.run(client, caller, request.run());
    case wire::Request::kSubmitJob:
      reply.mutable_submit_job()->set_job(
          RANKD_TRY(parts_.submissions.submit_detached(caller, request.submit_job())).value);
      reply.mutable_submit_job()->set_knows_restarts(true);
      break;
    case wire::Request::kPlanJob:
      *reply.mutable_plan_job() = RANKD_TRY(parts_.submissions.plan(caller, request.plan_job()));
      break;

    case wire::Request::kWatchJob:
      parts_.watchers.watch(client, *RANKD_TRY(open_job(caller, request.watch_job().job())),
                            request.watch_job().offset(), !request.watch_job().no_follow());
      break;
    case wire::Request::kGetJob: {
      const Job& job = *RANKD_TRY(open_job(caller, request.get_job().job()));
      *reply.mutable_get_job()->mutable_summary() = job.summary();
      hide_private_item(parts_.rights, caller, *reply.mutable_get_job()->mutable_summary());
      if (job.ended()) *reply.mutable_get_job()->mutable_result() = *job.record.result();
      break;
    }
    case wire::Request::kListRanks: {
      const Job& job = *RANKD_TRY(open_job(caller, request.list_ranks().job()));
      *reply.mutable_list_ranks() = RANKD_TRY(list_ranks(job.record, request.list_ranks()));
      break;
    }
    case wire::Request::kReadOutput:
      return parts_.spool_reads.read(client,
                                     *RANKD_TRY(open_job(caller, request.read_output().job())),
                                     request.read_output(), SpoolReads::Mode::kRead);
    case wire::Request::kAwaitOutput:
      return parts_.spool_reads.read(client,
                                     *RANKD_TRY(open_job(caller, request.await_output().job())),
                                     request.await_output(), SpoolReads::Mode::kAwait);
    case wire::Request::kRemoveOutput: {
      const Job& job = *RANKD_TRY(open_job(caller, request.remove_output().job()));
      RANKD_TRY(parts_.spool_reads.remove(client, job));
      parts_.actions.log.push_back(fmt::format("{} asked to remove the output of job {}",
                                               name_caller(caller), job.id().value));
      break;
    }
    case wire::Request::kSampleStacks:
    case wire::Request::kSampleUsage:
      return sample(client, caller, request);
    case wire::Request::kExec:
      return parts_.exec_relay.pass(client, *RANKD_TRY(open_job(caller, request.exec().job())),
                                    request.exec());
    case wire::Request::kFamily:
      *reply.mutable_family() =
          list_family(parts_.jobs, *RANKD_TRY(open_job(caller, request.family().job())));
      break;
    case wire::Request::kSignalJob:
      reply.mutable_signal_job();
      return signal(caller, request.signal_job());
    case wire::Request::kCancelJob:
      reply.mutable_cancel_job();
      return cancel(caller, request.cancel_job());
    case wire::Request::kFail:
      parts_.jobs.stop(
          *RANKD_TRY(open_job(caller, request.fail().job())),
          {.reason = v1::STOP_REASON_RUNTIME_ERROR, .message = request.fail().message()});
      reply.mutable_cancel_job();
      break;

    case wire::Request::kListJobs:
      *reply.mutable_list_jobs() = RANKD_TRY(list_jobs(parts_.history, request.list_jobs()));
      for (v1::JobSummary& job : *reply.mutable_list_jobs()->mutable_jobs())
        hide_private_item(parts_.rights, caller, job);
      break;
    case wire::Request::kListNodes:
      *reply.mutable_list_nodes() =
          RANKD_TRY(list_nodes(parts_.nodes, parts_.ledger, request.list_nodes()));
      if (const auto& expiry_ns = parts_.settings.certificate_expiry_ns) {
        reply.mutable_list_nodes()->set_controller_certificate_expiry_ns(expiry_ns());
      }
      break;
    case wire::Request::kListAllocations:
      *reply.mutable_list_allocations() =
          RANKD_TRY(list_allocations(parts_.allocations, request.list_allocations()));
      break;
    case wire::Request::kListUsage:
      *reply.mutable_list_usage() = RANKD_TRY(list_usage(parts_.history, request.list_usage()));
      break;

    case wire::Request::kDrainNodes:
      reply.mutable_drain_nodes();
      return parts_.administration.drain(caller, request.drain_nodes());
    case wire::Request::kForgetNodes:
      reply.mutable_forget_nodes();
      return parts_.administration.forget(caller, request.forget_nodes());
    case wire::Request::kBackup:
    case wire::Request::kRevoke:
      if (!parts_.settings.read_revocations)
        return fail("only a cluster has a store and certificates");
      return request.has_backup() ? back_up(client, caller, request.backup())
                                  : revoke(caller, request.revoke(), reply);

    case wire::Request::kEraseEnvironments:
      if (!parts_.settings.read_revocations) return fail("only a cluster has a store");
      parts_.actions.log.push_back(name_caller(caller) + " asked to erase old environments");
      parts_.actions.erasures.push_back(client);
      break;

    case wire::Request::kCreateAllocation:
      reply.mutable_create_allocation()->set_allocation(
          RANKD_TRY(parts_.administration.allocate(caller, request.create_allocation())));
      break;
    case wire::Request::kResizeAllocation:
      reply.mutable_resize_allocation();
      return parts_.administration.resize(caller, request.resize_allocation());
    case wire::Request::kRenewAllocation:
      reply.mutable_renew_allocation()->set_expiry_ns(
          RANKD_TRY(parts_.allocations.renew(request.renew_allocation().allocation())));
      break;
    case wire::Request::kReleaseAllocation:
      reply.mutable_release_allocation();
      return parts_.administration.release(caller, request.release_allocation().allocation());

    case wire::Request::kWatchCluster:
    case wire::Request::kWatchOutput:
      return fail_as(ErrorKind::kUnsupported, "only the API serves this request");
    case wire::Request::KIND_NOT_SET:
      return fail("the controller does not know this request; it may be older than the client");
  }
  return {};
}

Result<Job*> RequestRouter::open_job(const Caller& caller, uint64_t id) {
  Job* job = RANKD_TRY(parts_.history.find(JobId(id)));
  RANKD_TRY(parts_.rights.check_may_reach(caller, *job));
  return job;
}

Result<Job*> RequestRouter::open_last_attempt(const Caller& caller, uint64_t id) {
  Job* job = RANKD_TRY(open_job(caller, id));
  while (job->ended() && job->record.result()->next_job() != 0)
    job = RANKD_TRY(open_job(caller, job->record.result()->next_job()));
  return job;
}

Result<> RequestRouter::sample(ClientId client, const Caller& caller,
                               const wire::Request& request) {
  const bool of_stacks = request.has_sample_stacks();
  wire::SampleOrder order;
  if (of_stacks) {
    *order.mutable_stacks() = request.sample_stacks();
  } else {
    *order.mutable_usage() = request.sample_usage();
  }
  const Job& job =
      *RANKD_TRY(open_job(caller, of_stacks ? order.stacks().job() : order.usage().job()));
  return parts_.samplings.begin(
      job, std::move(order), [this, client, of_stacks](wire::Sample sample) {
        wire::Reply reply;
        if (of_stacks) {
          *reply.mutable_sample_stacks()->mutable_stacks() = stacks_of(std::move(sample));
        } else {
          reply.mutable_sample_usage()->mutable_ranks()->Swap(sample.mutable_usage());
          reply.mutable_sample_usage()->mutable_unsampled()->Swap(sample.mutable_unsampled());
        }
        parts_.actions.reply(client, std::move(reply));
      });
}

Result<> RequestRouter::back_up(ClientId client, const Caller& caller,
                                const wire::BackupRequest& request) {
  if (request.ticket() == 0)
    parts_.actions.log.push_back(name_caller(caller) + " asked for a backup");
  parts_.actions.backups.emplace_back(client, request);
  return {};
}

Result<> RequestRouter::revoke(const Caller& caller, std::string_view lists, wire::Reply& reply) {
  parts_.administration.revoke(caller, RANKD_TRY(parts_.settings.read_revocations(lists)));
  reply.set_revoked(parts_.administration.revoked().certificates_size());
  return {};
}

Result<> RequestRouter::signal(const Caller& caller, const v1::SignalJobRequest& request) {
  Job& job = *RANKD_TRY(open_last_attempt(caller, request.job()));
  const int number = RANKD_TRY(check_signal(request.signal()));
  if (job.signals.has_key(request.idempotency_key())) return {};
  RANKD_TRY(job.check_running());
  RANKD_TRY(check_room_for_signal(job, request));
  parts_.jobs.signal(job, number, request.idempotency_key());
  parts_.actions.log.push_back(fmt::format("{} sent {} to job {}", name_caller(caller),
                                           signal_name(number), job.id().value));
  return {};
}

Result<> RequestRouter::cancel(const Caller& caller, const v1::CancelJobRequest& request) {
  Job& job = *RANKD_TRY(open_last_attempt(caller, request.job()));
  const int fallback = request.force() ? SIGKILL : SIGTERM;
  const int number = request.signal() == 0 ? fallback : RANKD_TRY(check_signal(request.signal()));
  const std::string who = caller.resource_manager ? "a resource manager" : caller.user.name();
  if (!job.ended()) {
    parts_.actions.log.push_back(fmt::format("{} cancelled job {} with {}", name_caller(caller),
                                             job.id().value, signal_name(number)));
  }
  parts_.jobs.stop(job,
                   {v1::STOP_REASON_CANCELLED, number, "cancelled by " + who, request.force()});
  return {};
}

}  // namespace rankd
