// A user with one job, who does what rankrun or rankctl would: submits it, follows its events, and
// trades input and output with its shepherds over real channels.
#pragma once

#include "lib/model/job/events.h"
#include "tests/simulation/simulated_node.h"

namespace rankd {

class SimulatedUser {
 public:
  SimulatedUser(Timeline& time, SimulatedNode& node, uint64_t client, v1::JobSpec spec,
                Program program)
      : time_(time),
        node_(node),
        client_(client),
        spec_(std::move(spec)),
        program_(std::move(program)) {}

  const SimulatedNode& node() const { return node_; }
  const v1::JobSpec& spec() const { return spec_; }
  const Program& program() const { return program_; }
  const std::optional<JobId>& job() const { return job_; }
  const std::vector<v1::JobEvent>& seen() const { return seen_; }
  const std::string& refusal() const { return refusal_; }
  const std::vector<uint32_t>& signals() const { return signals_; }
  bool present() const { return present_; }
  bool has_cancelled() const { return cancel_.has_value(); }
  bool has_result() const { return !seen_.empty() && seen_.back().has_ended(); }
  bool waits() const { return present_ && refusal_.empty() && !has_result(); }
  int messages_from(JobRank writer) const {
    return received_.contains(writer) ? received_.at(writer) : 0;
  }

  void arrive() {
    present_ = true;
    rank_request();
  }
  // Whatever reads its output takes none for this long.
  void stall_reader(int64_t duration_ns) { reads_from_ns_ = time_.now_ns() + duration_ns; }

  void cancel(bool force) {
    const bool forced = cancel_ && cancel_->force();
    cancel_.emplace().set_force(force || forced);
    rank_request();
  }

  // As rankrun does, it keeps each signal until the controller has it, and asks again meanwhile.
  void signal(uint32_t number) {
    signals_.push_back(number);
    rank_request();
  }

  void kill() {
    if (!waits() || spec_.detached()) return;
    present_ = false;
    life_.end();
    if (!node_.registered()) return;
    wire::FromNode message;
    message.set_client_gone(client_);
    node_.send(message);
  }

  // Says everything that it wants, whether or not the controller has heard it before.
  void rank_request() {
    if (!waits() || !node_.registered()) return;
    v1::SubmitJobRequest submit;
    *submit.mutable_spec() = spec_;
    submit.set_idempotency_key(std::to_string(client_));
    wire::Request request;
    if (!spec_.detached()) {
      *request.mutable_run()->mutable_submit() = submit;
      request.mutable_run()->set_offset(seen_.size());
    } else if (!job_) {
      *request.mutable_submit_job() = submit;
    } else {
      request.mutable_watch_job()->set_job(job_->value);
      request.mutable_watch_job()->set_offset(seen_.size());
    }
    send(request);
    send_signals();
    if (!cancel_ || !job_) return;
    *request.mutable_cancel_job() = *cancel_;
    request.mutable_cancel_job()->set_job(job_->value);
    send(request);
  }

  void handle_reply(const wire::Reply& reply) {
    if (reply.has_refusal() && !job_) refusal_ = reply.refusal().message();
    if (reply.has_attached() || reply.has_submit_job()) {
      const JobId job(std::max(reply.attached().job(), reply.submit_job().job()));
      const std::optional<JobId> before = std::exchange(job_, job);
      EXPECT_EQ(before.value_or(job), job);
      refusal_.clear();
      if (!before) rank_request();
    }
    for (const v1::JobEvent& event : events_of(reply)) {
      EXPECT_LE(event.offset(), seen_.size()) << "a user missed an event";
      if (event.offset() == seen_.size()) handle_event(event);
    }
  }

  void handle_packet(JobId job, const PacketView& packet) {
    if (!waits() || !is_planned_) return;
    Channel& from = channel(job, packet.from().node().value());
    if (!from.receive(packet.segment(), packet.payload())) return;
    const Rank rank(packet.payload().front() - '0');
    EXPECT_EQ(packet.payload(), numbered_message(rank, received_[{job, rank}]++));
    time_.at(reads_from_ns_,
             life_.guard([&from, bytes = packet.payload().size()] { from.consume(bytes); }));
  }

 private:
  void send(const wire::Request& request) {
    wire::FromNode message;
    message.mutable_client_request()->set_client(client_);
    message.mutable_client_request()->mutable_user()->set_uid(SimulatedHead::kOwner);
    *message.mutable_client_request()->mutable_request() = request;
    node_.send(message);
  }

  void send_signals() {
    for (size_t next = signals_stored_; is_planned_ && next < signals_.size(); ++next) {
      wire::Request request;
      request.mutable_signal_job()->set_job(job_->value);
      request.mutable_signal_job()->set_signal(signals_[next]);
      request.mutable_signal_job()->set_idempotency_key(std::to_string(next));
      send(request);
    }
  }

  void handle_event(const v1::JobEvent& event) {
    seen_.push_back(event);
    if (event.has_signaled()) ++signals_stored_;
    if (event.has_ended()) life_.end();
    if (!event.has_planned() || !present_) return;
    is_planned_ = true;
    send_signals();
    Channel& to_first_rank = channel(JobId(event.job()), 0);
    for (int number = 0; number < program_.input_messages; ++number) {
      to_first_rank.send(numbered_message(Rank(0), number));
    }
    ticker_.keep_ticking(to_first_rank);
  }

  Channel& channel(JobId job, uint32_t node) {
    const auto transmit = [=, this](wire::Segment segment, std::string_view payload) {
      PacketView packet(Endpoint::of_node(node), std::move(segment), payload);
      node_.route_from_client(job, packet);
    };
    return channels_.try_emplace({job, node}, 0, transmit).first->second;
  }

  Timeline& time_;
  SimulatedNode& node_;
  uint64_t client_;
  v1::JobSpec spec_;
  Program program_;

  bool present_ = false;
  std::optional<JobId> job_;
  std::optional<v1::CancelJobRequest> cancel_;
  std::vector<uint32_t> signals_;
  size_t signals_stored_ = 0;
  std::vector<v1::JobEvent> seen_;
  std::string refusal_;

  Lifetime life_;
  bool is_planned_ = false;
  std::map<std::pair<JobId, uint32_t>, Channel> channels_;
  ChannelTicker ticker_{time_, life_};
  std::map<JobRank, int> received_;
  int64_t reads_from_ns_ = 0;
};

}  // namespace rankd
