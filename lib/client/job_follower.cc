#include "lib/client/job_follower.h"

#include <algorithm>

#include "lib/model/job/output_loss.h"

namespace rankd {
namespace {

// Long enough for the controller's machine to reboot.
constexpr int64_t kOutageLimitMs = 600'000;

}  // namespace

Result<> JobFollower::catch_up() {
  return read_events(false, [] { return false; });
}

Result<> JobFollower::await_submission() {
  return await([this] { return record_.event_count() > 0; });
}

Result<> JobFollower::await_end() {
  do {
    RANKD_TRY(await_attempt_end());
  } while (turn_to_next_attempt());
  return {};
}

Result<> JobFollower::await_attempt_end() {
  return await([this] { return record_.result().has_value(); });
}

bool JobFollower::turn_to_next_attempt() {
  if (record_.result()->next_job() == 0) return false;
  if (on_retry_) on_retry_(record_);
  job_ = JobId(record_.result()->next_job());
  record_.follow(std::exchange(record_, {}));
  return true;
}

Result<> JobFollower::read_events(bool follow, const std::function<bool()>& enough) {
  v1::WatchJobRequest request;
  request.set_job(job_.value);
  request.set_offset(record_.event_count());
  request.set_no_follow(!follow);
  return client_.watch(request, [&](const v1::JobEvent& event) {
    if (event.offset() == record_.event_count()) record_.apply(event);
    return !enough();
  });
}

Result<> JobFollower::await(const std::function<bool()>& enough) {
  std::optional<Deadline> outage;
  while (true) {
    // A following watch may be silent for days, so use a non-following one to find out whether the
    // cluster is back.
    Result<> read = enough() ? Result<>() : catch_up();
    if (read) outage.reset();
    if (read && !enough()) read = read_events(true, enough);
    if (enough()) return {};
    if (!read && read.error().kind != ErrorKind::kUnavailable) return read;
    if (!outage) outage.emplace(kOutageLimitMs);
    if (!outage->back_off()) return read;
  }
}

// What an earlier attempt wrote on a host that has since been lost does not fail the run.
Result<v1::JobResult> JobFollower::copy_output(const OutputSink& sink) {
  while (true) {
    v1::JobResult unread = RANKD_TRY(copy_attempt_output(sink));
    if (!turn_to_next_attempt()) return unread;
  }
}

Result<v1::JobResult> JobFollower::copy_attempt_output(const OutputSink& sink) {
  RANKD_TRY(await([this] { return record_.planned() || record_.result(); }));
  std::vector<Spool> spools(record_.plan().nodes_size());
  for (uint32_t node = 0; node < spools.size(); ++node) spools[node].node = node;
  Deadline idle(kOutageLimitMs);
  while (!std::ranges::all_of(spools, &Spool::finished)) {
    bool has_read_any = false;
    for (Spool& spool : spools) {
      if (!spool.finished) has_read_any |= RANKD_TRY(read_spool(spool, sink));
    }
    if (has_read_any || !idle.back_off()) idle = Deadline(kOutageLimitMs);
  }
  RANKD_TRY(await_attempt_end());
  const auto reason_of = [&](uint32_t node) -> std::string_view {
    // The job's own result already reports this node's loss.
    if (!record_.node(node).output_loss.empty()) return {};
    const std::optional<uint64_t>& end = record_.node(node).output_end;
    if (end && spools[node].offset >= *end) return {};
    if (!spools[node].failure.empty() || !end) return spools[node].failure;
    return "its spool is shorter than it was, as after a loss of power";
  };
  v1::JobResult unread;
  add_output_losses(record_, reason_of, unread);
  return unread;
}

Result<bool> JobFollower::read_spool(Spool& spool, const OutputSink& sink) {
  wire::Request request;
  request.mutable_read_output()->set_job(job_.value);
  request.mutable_read_output()->set_node(spool.node);
  request.mutable_read_output()->set_offset(spool.offset);
  const Result<wire::Reply> reply = client_.call(std::move(request));
  if (!reply) {
    // Only kUnavailable is worth waiting for. A node that is marked down gives another kind of
    // error.
    if (!spool.outage) spool.outage.emplace(kOutageLimitMs);
    spool.finished =
        reply.error().kind != ErrorKind::kUnavailable || spool.outage->remaining_ms() == 0;
    spool.failure = reply.error().message;
    return false;
  }
  const v1::ReadOutputResponse& page = reply->read_output();
  for (const v1::Output& chunk : page.output()) RANKD_TRY(sink(chunk));
  spool = {.node = spool.node, .offset = page.next_offset(), .finished = page.end()};
  return page.end() || !page.output().empty();
}

}  // namespace rankd
