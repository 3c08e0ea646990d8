#include "lib/node/agent/node_agent.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/job_record.h"
#include "lib/model/job/peer_versions.h"
#include "lib/model/job/pings.h"
#include "lib/model/job/repeated_fields.h"

namespace rankd {
namespace {

constexpr int kPingsBeforeHello = 5;
constexpr int64_t kProbeGap = 100 * kMillisecond;
// What a shepherd gets beyond the grace period, to kill its ranks and say so.
constexpr int64_t kShepherdGrace = 3 * kSecond;

// Each report costs the controller a commit, which the next must wait for. So a job's first report
// waits at least this long for more, and so does a node's last exit for the shepherd's.
constexpr int64_t kGatherTime = 15 * kMillisecond;

// These bound what a forged shepherd can make the controller store.
constexpr size_t kLongestText = 4096;
constexpr int64_t kShortestPhaseGap = 100 * kMillisecond;

// A field that is unknown today would be stored, and might not parse in a release that knows it.
bool is_fit_to_store(google::protobuf::Message& entry) {
  entry.DiscardUnknownFields();
  return entry.ByteSizeLong() < 4 * kLongestText;
}

void merge_report(const wire::Report& update, wire::Report& report) {
  if (!update.progress().phases().empty()) report.mutable_progress()->clear_phases();
  if (update.progress().has_starvation()) report.mutable_progress()->clear_starvation();
  report.MergeFrom(update);
}

}  // namespace

NodeAgent::Job& NodeAgent::add_job(const wire::Launch& launch) {
  Job& job = jobs_[JobId(launch.job())];
  job.name_space = launch.name_space();
  job.node_count = launch.layout().node_count();
  job.ending = launch.spec().ending();
  for (const uint32_t rank : launch.node_plan().ranks()) job.unended.insert(Rank(rank));
  job.unstarted = job.unended;
  return job;
}

// The claim that came before the launch still stands, unless the daemon has restarted since.
Result<> NodeAgent::claim_unless_granted(const wire::Launch& launch) {
  const JobId id(launch.job());
  if (unlaunched_.erase(id) == 0 && description_.takes_claims()) {
    machine_.claim(id, RANKD_TRY(read_held_resources(launch.node_plan())));
  }
  return {};
}

Result<> NodeAgent::adopt(const wire::Launch& launch) {
  add_job(launch);
  return claim_unless_granted(launch);
}

void NodeAgent::refuse_shepherd_if_too_old(const wire::Launch& launch) {
  const Result<> supported = check_shepherd_version(launch);
  if (supported) return;
  wire::Report report;
  report.set_failure(supported.error().message);
  handle_report(JobId(launch.job()), std::move(report));
}

void NodeAgent::link_opened() {
  link_ = Link::kMeasuring;
  offset_ = {};
  pings_answered_ = 0;
  give_up_ns_ = machine_.now_ns() + silence_limit_ns_ / 4;
  ping();
}

void NodeAgent::link_closed() {
  for (const auto& [id, job] : jobs_) {
    if (job.has_asked) fail_rank_requests(id);
  }
  link_ = Link::kClosed;
  next_ping_ns_ = give_up_ns_ = kNever;
  foreign_claims_.clear();
  while (!unlaunched_.empty()) release_unlaunched(unlaunched_.begin()->first);
}

void NodeAgent::end_check() {
  if (!std::exchange(is_checking_, false) || link_ < Link::kGreeting) return;
  wire::FromNode message;
  message.set_checked(true);
  send(std::move(message));
}

void NodeAgent::send(wire::FromNode message) {
  last_sent_ns_ = machine_.now_ns();
  machine_.send(std::move(message));
}

// Any exchange shows both ends that the link is alive, and pings would add to a controller's load
// just when it is busy. The clocks are still compared now and then.
void NodeAgent::ping_if_quiet() {
  const int64_t quiet_ns =
      std::min(last_sent_ns_, last_heard_ns_) + silence_limit_ns_ / kPingsPerLimit;
  next_ping_ns_ = std::min(quiet_ns, last_ping_ns_ + silence_limit_ns_);
  if (next_ping_ns_ <= machine_.now_ns()) ping();
}

void NodeAgent::ping() {
  wire::FromNode message;
  last_ping_ns_ = machine_.now_ns();
  next_ping_ns_ = last_ping_ns_ + silence_limit_ns_ / kPingsPerLimit;
  message.mutable_ping()->set_node_ns(last_ping_ns_);
  send(std::move(message));
}

void NodeAgent::receive(wire::ToNode message) {
  if (message.has_ping()) {
    handle_ping(message.ping());
  } else if (message.has_welcome()) {
    link_ = Link::kRegistered;
    silence_limit_ns_ = message.welcome().silence_limit_ns();
    next_ping_ns_ = machine_.now_ns() + silence_limit_ns_ / kPingsPerLimit;
    for (auto& [id, job] : jobs_) {
      job.unsent = job.history;
      send_report(id, job);
    }
  } else if (message.has_order()) {
    handle_order(std::move(*message.mutable_order()));
  } else if (message.has_claim()) {
    handle_claim_order(message.claim());
  } else if (const auto job = jobs_.find(JobId(message.forget()));
             job != jobs_.end() && job->second.history.progress().done()) {
    machine_.forget_job(job->first);
    jobs_.erase(job);
  }
  // Half the limit leaves time to connect again before the controller gives the node up.
  last_heard_ns_ = machine_.now_ns();
  give_up_ns_ = last_heard_ns_ + silence_limit_ns_ / 2;
}

void NodeAgent::handle_ping(const wire::Ping& ping) {
  offset_.add_sample(ping.node_ns(), ping.controller_ns(), machine_.now_ns());
  if (link_ != Link::kMeasuring) return;
  if (++pings_answered_ < kPingsBeforeHello) {
    this->ping();
    return;
  }
  link_ = Link::kGreeting;
  wire::FromNode message;
  wire::Hello& hello = *message.mutable_hello();
  hello.set_version(kProtocolVersion);
  *hello.mutable_node() = description_;
  hello.mutable_node()->set_revision(kProtocolRevision);
  hello.set_takes_batches(true);
  hello.set_checking(is_checking_);
  for (const auto& [id, job] : jobs_) {
    wire::Hello::Job& entry = *hello.add_jobs();
    entry.set_job(id.value);
    entry.set_name_space(job.name_space);
  }
  send(std::move(message));
}

void NodeAgent::handle_order(wire::JobOrder message) {
  const JobId id(message.job());
  const wire::Order& order = message.order();
  const auto found = jobs_.find(id);
  if (order.has_launch()) {
    if (found != jobs_.end()) return;
    Job& job = add_job(order.launch());
    job.reports.wait_until(machine_.now_ns() +
                           std::max(kGatherTime, RateLimit::gap_ns(job.node_count)));
    wire::Launch& launch = *message.mutable_order()->mutable_launch();
    Result<> started = claim_unless_granted(launch);
    if (started) started = machine_.start_job(std::move(launch), message.routes());
    if (started) return;
    wire::Report failure;
    failure.set_failure(to_valid_utf8(started.error().message));
    publish(id, job, failure);
    job_gone(id, "");
    return;
  }
  if (found == jobs_.end() || found->second.history.progress().done()) return;
  Job& job = found->second;
  if (message.has_routes()) machine_.set_routes(id, message.routes());
  if (order.has_stop()) {
    const auto grace_ns = static_cast<int64_t>(order.stop().grace_ms()) * kMillisecond;
    job.kill_ns = std::min(job.kill_ns, machine_.now_ns() + grace_ns + kShepherdGrace);
    job.discard_output |= order.stop().discard_output();
  }
  if (!message.has_order()) return;
  for (wire::SentSignal& sent : *message.mutable_order()->mutable_signals())
    sent.set_time_ns(offset_.to_node(sent.time_ns()));
  machine_.pass_order(id, order);
}

void NodeAgent::release_unlaunched(JobId job) {
  const auto entry = unlaunched_.extract(job);
  if (!entry) return;
  if (entry.mapped().has_preview) machine_.undo_preparation(job);
  machine_.release_claims(job);
}

void NodeAgent::handle_claim_order(const wire::Claim& order) {
  const JobId id(order.job());
  release_unlaunched(id);
  const Result<ClaimOrder> read = read_claim_order(order);
  if (read && std::holds_alternative<ClaimRelease>(*read)) return;
  // A request that cannot be read is refused.
  const ClaimRequest* request = read ? &std::get<ClaimRequest>(*read) : nullptr;
  if (request == nullptr ||
      (description_.takes_claims() && !machine_.claim(id, request->resources))) {
    report_foreign_claims();
    answer_claim(id, order.attempt(), false);
    return;
  }
  const bool has_preview = request->preview && description_.prepares_jobs();
  unlaunched_[id] = {order.attempt(), has_preview};
  if (has_preview) {
    machine_.prepare_job(*request->preview);
  } else {
    answer_claim(id, order.attempt(), true);
  }
}

void NodeAgent::job_prepared(JobId id, const Result<>& result) {
  const auto found = unlaunched_.find(id);
  if (found == unlaunched_.end()) return;
  answer_claim(id, found->second.attempt, result.has_value(), result ? "" : result.error().message);
  if (!result) release_unlaunched(id);
}

void NodeAgent::answer_claim(JobId id, uint64_t attempt, bool granted, const std::string& failure) {
  wire::FromNode message;
  wire::Claimed& answer = *message.mutable_claimed();
  answer.set_job(id.value);
  answer.set_attempt(attempt);
  answer.set_granted(granted);
  answer.set_failure(to_valid_utf8(failure));
  send(std::move(message));
}

void NodeAgent::report_foreign_claims() {
  next_probe_ns_ = kNever;
  if (link_ < Link::kGreeting) return;
  wire::FromNode message;
  const wire::ForeignClaims& claims = *message.mutable_foreign_claims() = machine_.foreign_claims();
  if (!claims.holdings().empty()) next_probe_ns_ = machine_.now_ns() + kProbeGap;
  const std::string before = std::exchange(foreign_claims_, claims.SerializeAsString());
  if (before != foreign_claims_) send(std::move(message));
}

void NodeAgent::change_gpus(wire::GpusChanged change) {
  description_.set_topology(change.topology());
  description_.set_gpus(change.gpus());
  if (link_ < Link::kGreeting) return;
  wire::FromNode message;
  *message.mutable_gpus_changed() = std::move(change);
  send(std::move(message));
}

wire::Report NodeAgent::keep_new_and_plausible(Job& job, wire::Report told) {
  wire::Report update;
  if (job.history.failure().empty()) {
    update.set_failure(to_valid_utf8(told.failure().substr(0, kLongestText)));
  }
  v1::JobEvent::NodeProgress& theirs = *told.mutable_progress();
  v1::JobEvent::NodeProgress progress;
  progress.mutable_started()->Swap(theirs.mutable_started());
  keep_if(*progress.mutable_started(), [&](v1::RankStart& start) {
    return is_fit_to_store(start) && job.unstarted.erase(Rank(start.rank()));
  });
  progress.mutable_ended()->Swap(theirs.mutable_ended());
  keep_if(*progress.mutable_ended(), [&](v1::RankEnd& end) {
    return is_fit_to_store(end) && end.outcome() != v1::OUTCOME_NONE &&
           job.unended.erase(Rank(end.rank()));
  });
  progress.set_wireup_began(theirs.wireup_began() && !job.history.progress().wireup_began());
  if (theirs.has_output_end() && !job.history.progress().has_output_end()) {
    progress.set_output_end(theirs.output_end());
  }
  if (const uint32_t serial = theirs.starvation().serial();
      serial > job.history.progress().starvation().serial() && serial <= kMostStarvations &&
      is_fit_to_store(*theirs.mutable_starvation())) {
    progress.mutable_starvation()->Swap(theirs.mutable_starvation());
  }
  if (!told.output_loss().empty())
    job.output_loss = to_valid_utf8(told.output_loss().substr(0, kLongestText));
  if (!theirs.killed_leftovers().empty())
    job.killed_leftovers = to_valid_utf8(theirs.killed_leftovers().substr(0, kLongestText));
  job.dropped_output |= told.output_dropped();
  const auto is_short = [](const std::string& ranks) { return ranks.size() < 4 * kLongestText; };
  if (theirs.phases_size() == v1::Phase_ARRAYSIZE &&
      std::ranges::all_of(theirs.phases(), is_short)) {
    // Those that come too fast, as in a replay, still replace the stored ones.
    *job.history.mutable_progress()->mutable_phases() = theirs.phases();
    if (const int64_t now_ns = machine_.now_ns(); now_ns >= job.next_phases_ns) {
      job.next_phases_ns = now_ns + kShortestPhaseGap;
      progress.mutable_phases()->Swap(theirs.mutable_phases());
    }
  }
  if (progress.ByteSizeLong() > 0) *update.mutable_progress() = std::move(progress);
  return update;
}

void NodeAgent::handle_report(JobId id, wire::Report report) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end() || found->second.history.progress().done()) return;
  publish(id, found->second, keep_new_and_plausible(found->second, std::move(report)));
}

void NodeAgent::handle_rank_request(JobId id, wire::RankRequest request) {
  jobs_.at(id).has_asked = true;
  if (!registered()) {
    fail_rank_requests(id);
    return;
  }
  // The answer may depend on what is held back.
  send_report(id, jobs_.at(id));
  wire::FromNode message;
  message.mutable_rank_request()->set_job(id.value);
  *message.mutable_rank_request()->mutable_rank_request() = std::move(request);
  send(std::move(message));
}

void NodeAgent::fail_rank_requests(JobId id) {
  wire::Order order;
  order.set_requests_lost(true);
  machine_.pass_order(id, order);
}

void NodeAgent::job_emptied(JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  found->second.is_empty = true;
  send_report(id, found->second);
}

void NodeAgent::job_gone(JobId id, std::string loss) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  machine_.release_claims(id);
  job.kill_ns = kNever;
  wire::Report update;
  update.mutable_progress()->set_done(true);
  update.mutable_progress()->set_killed_leftovers(job.killed_leftovers);
  update.set_loss(job.killed ? "its shepherd hung and was killed" : std::move(loss));
  if (job.dropped_output) {
    update.mutable_progress()->set_output_loss("the rest was dropped when the job was stopped");
  } else if (!job.output_loss.empty()) {
    update.mutable_progress()->set_output_loss(job.output_loss);
  } else if (!job.history.progress().has_output_end()) {
    update.mutable_progress()->set_output_loss(update.loss());
  }
  publish(id, job, update);
}

void NodeAgent::publish(JobId id, Job& job, const wire::Report& update) {
  if (update.ByteSizeLong() == 0) return;
  merge_report(update, job.history);
  merge_report(update, job.unsent);
  job.reports.want();
  const bool is_first_failure =
      !job.has_failed &&
      std::ranges::any_of(update.progress().ended(), [&](const v1::RankEnd& end) {
        return stops_job(end.outcome(), end.code(), job.ending);
      });
  job.has_failed |= is_first_failure;
  bool is_urgent = is_first_failure || !update.failure().empty() || update.progress().done();
  // After a fence, a rank on another node may ask the controller about the processes here.
  is_urgent |= job.node_count > 1 && update.progress().wireup_began();
  if (job.unended.empty() && update.progress().ended_size() > 0) {
    job.reports.wait_until(machine_.now_ns() + kGatherTime);
    // This shepherd stays until the controller has heard of every rank's end.
    is_urgent |= job.node_count > 1 && job.history.progress().wireup_began();
  }
  if (is_urgent || job.reports.due_ns() <= machine_.now_ns()) send_report(id, job);
}

void NodeAgent::send_report(JobId id, Job& job) {
  wire::Report report = std::exchange(job.unsent, {});
  if (report.ByteSizeLong() == 0) return;
  const int64_t now_ns = machine_.now_ns();
  job.reports.done(now_ns, job.node_count);
  if (!registered()) return;
  const auto convert = [&](auto& entries) {
    for (auto& entry : entries) {
      const bool plausible = entry.time_ns() > 0 && entry.time_ns() < now_ns;
      entry.set_time_ns(offset_.to_controller(plausible ? entry.time_ns() : now_ns));
    }
  };
  convert(*report.mutable_progress()->mutable_started());
  convert(*report.mutable_progress()->mutable_ended());
  wire::FromNode message;
  message.mutable_report()->set_job(id.value);
  *message.mutable_report()->mutable_report() = std::move(report);
  send(std::move(message));
}

void NodeAgent::tick() {
  const int64_t now_ns = machine_.now_ns();
  for (auto& [id, job] : jobs_) {
    if (job.reports.due_ns() <= now_ns) send_report(id, job);
    if (job.kill_ns > now_ns) continue;
    job.kill_ns = kNever;
    const bool waits_for_reader =
        job.unended.empty() && !job.discard_output && !job.history.progress().has_output_end();
    if (waits_for_reader || job.is_empty) continue;
    job.killed = true;
    machine_.kill_shepherd(id);
  }
  if (next_probe_ns_ <= now_ns) report_foreign_claims();
  if (give_up_ns_ <= now_ns) {
    link_closed();
    machine_.reset_link();
  } else if (next_ping_ns_ <= now_ns) {
    ping_if_quiet();
  }
}

int64_t NodeAgent::next_deadline_ns() const {
  int64_t deadline_ns = std::min({next_ping_ns_, give_up_ns_, next_probe_ns_});
  for (const auto& [id, job] : jobs_) {
    deadline_ns = std::min({deadline_ns, job.kill_ns, job.reports.due_ns()});
  }
  return deadline_ns;
}

}  // namespace rankd
