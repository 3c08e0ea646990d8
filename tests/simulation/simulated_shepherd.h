// One job on one node. Its ranks are simulated, and its wire-up engine and its channel to rankrun
// are the real ones.
#pragma once

#include "lib/model/job/signal_inbox.h"
#include "lib/model/job/tree.h"
#include "tests/simulation/simulated_ranks.h"

namespace rankd {

class SimulatedShepherd {
 public:
  // The way to its rankd, which may be away.
  struct Daemon {
    std::function<int64_t()> clock;
    // There is more in the journal, or the shepherd has died.
    std::function<void()> on_progress;
    std::function<void(const PacketView&)> route;
    std::function<void(const wire::RankRequest&)> request;
  };

  SimulatedShepherd(Timeline& time, Truth& truth, wire::Launch launch, Program program,
                    Daemon daemon)
      : time_(time),
        truth_(truth),
        map_(std::move(launch)),
        program_(std::move(program)),
        daemon_(std::move(daemon)),
        launcher_(0, std::bind_front(&SimulatedShepherd::send_to_launcher, this)),
        engine_(map_, wireup_host()),
        steps_(time, life_, engine_, truth),
        in_wireup_(program_.uses_mpi),
        released_(!program_.uses_mpi || map_.hosts.size() == 1) {}

  const wire::Launch& launch() const { return map_.launch; }
  const std::vector<wire::Report>& journal() const { return journal_; }
  bool alive() const { return alive_; }

  void start() {
    engine_.attach({.read_data = [](Rank rank, const Exchange::FetchDone& done) {
      done(0, WireupSteps::data_of(rank));
    }});
    wire::Report report;
    report.mutable_progress()->set_wireup_began(program_.uses_mpi);
    for (const uint32_t number : launch().node_plan().ranks()) {
      v1::RankStart& start = *report.mutable_progress()->add_started();
      start.set_rank(number);
      start.set_pid(100 + number);
      start.set_time_ns(daemon_.clock());
      start_rank(Rank(number));
    }
    record(report);
    if (!in_wireup_) return;
    steps_.start(program_, [this] {
      in_wireup_ = false;
      end_ready_ranks();
    });
  }

  void handle_order(const wire::Order& order) {
    if (!runs()) return;
    time_.after(0, life_.guard([this, order] {
      if (signals_.add(order)) deliver_signals();
      engine_.handle_order(order);
      released_ |= order.has_stop() || order.finish();
      if (order.has_stop()) stop(order.stop());
      advance();
    }));
  }

  void handle_packet(const PacketView& packet) {
    if (!runs()) return;
    if (!packet.from().is_launcher()) return engine_.handle_packet(packet);
    if (launcher_.receive(packet.segment(), packet.payload())) {
      EXPECT_EQ(packet.payload(), numbered_message(Rank(0), messages_read_++));
      launcher_.consume(packet.payload().size());
      end_ready_ranks();
    }
    advance();
  }

  void controller_lost() {
    if (runs()) time_.after(0, life_.guard([this] { engine_.controller_lost(); }));
  }

  void hang() {
    life_.end();
    hung_ = true;
  }

  void die() {
    life_.end();
    if (std::exchange(alive_, false)) daemon_.on_progress();
  }

 private:
  bool runs() const { return alive_ && !hung_; }
  JobId job() const { return JobId(launch().job()); }

  WireupEngine::Host wireup_host() {
    return {.clock = daemon_.clock,
            .set_timer =
                [this](int64_t delay_ns) {
                  engine_timer_.end();
                  time_.after(delay_ns,
                              life_.guard(engine_timer_.guard([this] { engine_.tick(); })));
                },
            .transmit = daemon_.route,
            .send = daemon_.request,
            .on_first_connection = [] {},
            .on_phase_change = [] {},
            .write_output = [](Rank /*rank*/, v1::Stream /*stream*/, std::string_view /*text*/) {},
            .fail_job =
                [this](const Error& error) {
                  truth_.gave_up_controller = true;
                  wire::Report report;
                  report.set_failure(error.message);
                  record(report);
                }};
  }

  void start_rank(Rank rank) {
    running_.insert(rank);
    for (int count = 0; count < program_.output_messages; ++count) write(rank);
    time_.after(program_.fates.at(rank.value).after_ns, life_.guard([this, rank] {
      ready_.insert(rank);
      // A crash waits for nothing, and with the last rank go the calls that the ranks make.
      if (program_.fates[rank.value].signal != 0) end_rank(rank);
      if (running_.empty()) steps_.abandon();
      end_ready_ranks();
    }));
  }

  void write(Rank rank) {
    if (launch().spec().detached()) return;
    launcher_.send(numbered_message(rank, truth_.messages_written[{job(), rank}]++));
  }

  // Suspended ranks do not end by themselves, so a lost SIGCONT holds the job for ever.
  void deliver_signals() {
    for (const wire::SentSignal& sent : signals_.drain()) {
      truth_.signals[{job(), launch().node()}].push_back(sent.signal());
      if (sent.signal() != SIGUSR1) suspended_ = sent.signal() == SIGTSTP;
    }
    end_ready_ranks();
  }

  void end_ready_ranks() {
    if (in_wireup_ || suspended_) return;
    for (const Rank rank : ready_) {
      if (rank != Rank(0) || messages_read_ == program_.input_messages) end_rank(rank);
    }
  }

  void end_rank(Rank rank) {
    if (!running_.erase(rank)) return;
    if (program_.output_messages > 0) write(rank);
    engine_.rank_ended(rank);
    const Fate& fate = program_.fates[rank.value];
    v1::RankEnd end;
    end.set_outcome(fate.signal == 0 ? v1::OUTCOME_EXITED : v1::OUTCOME_SIGNALED);
    if (stopping_) end.set_outcome(v1::OUTCOME_STOPPED);
    end.set_signal(fate.signal);
    if (fate.signal == 0) end.set_code(fate.code);
    if (program_.uses_mpi) end.set_phase(v1::PHASE_FINALIZED);
    end.set_rank(rank.value);
    end.set_time_ns(daemon_.clock());
    wire::Report report;
    *report.mutable_progress()->add_ended() = truth_.ends[{job(), rank}] = end;
    record(report);
    advance();
  }

  void stop(const wire::Stop& order) {
    stopping_ = true;
    discarding_ |= order.discard_output();
    steps_.abandon();
    const auto grace_ns = static_cast<int64_t>(order.grace_ms()) * kMillisecond;
    for (const Rank rank : running_) {
      time_.after(time_.one_in(4) ? grace_ns : time_.latency(),
                  life_.guard([this, rank] { end_rank(rank); }));
    }
  }

  void advance() {
    if (!running_.empty() || !(launcher_.delivered() || discarding_)) return;
    if (!std::exchange(output_reported_, true)) {
      wire::Report report;
      report.set_output_dropped(!launcher_.delivered());
      if (launcher_.delivered()) report.mutable_progress()->set_output_end(0);
      record(report);
    }
    if (released_) time_.after(time_.latency(), life_.guard([this] { die(); }));
  }

  void record(const wire::Report& report) {
    journal_.push_back(report);
    daemon_.on_progress();
  }

  void send_to_launcher(wire::Segment segment, std::string_view payload) {
    PacketView packet(Endpoint::launcher(), std::move(segment), payload);
    daemon_.route(packet);
    ticker_.keep_ticking(launcher_);
  }

  Timeline& time_;
  Truth& truth_;
  JobMap map_;
  Program program_;
  Daemon daemon_;
  Lifetime life_;
  Lifetime engine_timer_;
  Channel launcher_;
  ChannelTicker ticker_{time_, life_};
  WireupEngine engine_;
  WireupSteps steps_;
  SignalInbox signals_;

  std::vector<wire::Report> journal_;
  RankSet running_;
  // The ranks whose time has come, and which may still wait for wire-up or input.
  RankSet ready_;
  int messages_read_ = 0;
  bool in_wireup_;
  // No other node needs its wire-up data.
  bool released_;
  bool suspended_ = false;
  bool stopping_ = false;
  bool discarding_ = false;
  bool output_reported_ = false;
  bool alive_ = true;
  bool hung_ = false;
};

}  // namespace rankd
