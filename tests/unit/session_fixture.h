// Runs attempts and sessions with no daemon, no rank and no real waiting. The test plays the
// controller's part, and sets the time.
#pragma once

#include <list>
#include <map>

#include "lib/model/job/peer_versions.h"
#include "lib/model/job/refusal.h"
#include "lib/session/attempt/job_attempt.h"
#include "tests/unit/command_line_fixture.h"
#include "tests/unit/report_fixture.h"

namespace rankd {

// Time moves only when the test says so.
class ManualClock final : public SessionClock {
 public:
  int64_t now_ns() const override { return now_ns_; }
  int64_t date_ns() const override { return now_ns_; }
  std::unique_ptr<SessionTimer> make_timer(Task on_time) override {
    return std::make_unique<ManualTimer>(*this, std::move(on_time));
  }

  // Fires each timer that falls due on the way, at its own time.
  void advance(std::chrono::milliseconds duration) {
    const int64_t end_ns = now_ns_ + duration.count() * kMillisecond;
    for (;;) {
      const auto next = std::ranges::min_element(timers_, {}, &ManualTimer::due_ns);
      if (next == timers_.end() || (*next)->due_ns > end_ns) break;
      ManualTimer& timer = **next;
      now_ns_ = std::max(now_ns_, timer.due_ns);
      timer.due_ns = timer.period_ns == 0 ? kNever : now_ns_ + timer.period_ns;
      timer.on_time();
    }
    now_ns_ = end_ns;
  }

  // The process is stopped for this long, so no timer fires until it is over.
  void suspend(std::chrono::milliseconds duration) {
    now_ns_ += duration.count() * kMillisecond;
    advance({});
  }

 private:
  struct ManualTimer final : SessionTimer {
    ManualTimer(ManualClock& its_clock, Task task) : clock(its_clock), on_time(std::move(task)) {
      clock.timers_.push_back(this);
    }
    ~ManualTimer() override { clock.timers_.remove(this); }

    void start(std::chrono::milliseconds delay) override {
      due_ns = clock.now_ns_ + delay.count() * kMillisecond;
      period_ns = 0;
    }
    void start_unless_running(std::chrono::milliseconds delay) override {
      if (due_ns == kNever) start(delay);
    }
    void repeat(std::chrono::milliseconds period) override {
      start(period);
      period_ns = period.count() * kMillisecond;
    }
    void stop() override { due_ns = kNever; }

    ManualClock& clock;
    Task on_time;
    int64_t due_ns = kNever;
    int64_t period_ns = 0;
  };

  int64_t now_ns_ = 1000 * kSecond;
  std::list<ManualTimer*> timers_;
};

// The controller's side of one job. It keeps the requests that rankrun sends, and answers only when
// the test calls a method.
class ScriptedJob {
 public:
  ScriptedJob(uint64_t id, const SessionClock& clock) : id_(id), clock_(clock) {}

  const v1::JobSpec& spec() const { return requests.at(0).run().submit().spec(); }
  // The requests of one kind, such as wire::Request::kCancelJob.
  std::vector<wire::Request> sent(wire::Request::KindCase kind) const {
    std::vector<wire::Request> found = requests;
    std::erase_if(found, [&](const wire::Request& each) { return each.kind_case() != kind; });
    return found;
  }

  void reply(const std::string& text) const { link->on_reply(parsed<wire::Reply>(text)); }
  void attach() const {
    reply(fmt::format("attached {{ job: {} name_space: 'test' revision: {} }}", id_,
                      kProtocolRevision));
  }
  void refuse(const Error& error) const { link->on_reply(make_refusal(error)); }
  void lose_daemon() const { link->on_lost({ErrorKind::kUnavailable, "rankd has gone"}); }

  void emit(const std::string& text) { emit(parsed<v1::JobEvent>(text)); }
  void emit(v1::JobEvent event) {
    event.set_job(id_);
    event.set_offset(record_.event_count());
    event.set_time_ns(clock_.date_ns());
    record_.apply(event);
    wire::Reply answer;
    answer.mutable_events()->add_events(event.SerializeAsString());
    link->on_reply(std::move(answer));
  }

  void accept() {
    attach();
    v1::JobEvent event;
    *event.mutable_submitted()->mutable_spec() = spec();
    emit(std::move(event));
  }

  // Accepts the job, and places one rank on each of the hosts n1, n2 and so on.
  void launch(uint32_t ranks = 1) {
    accept();
    v1::JobEvent event;
    *event.mutable_planned() = plan_of(std::vector<uint32_t>(ranks, 1));
    emit(std::move(event));
  }

  void start_rank(uint32_t rank) {
    emit(fmt::format("progress {{ node: {0} started {{ rank: {0} pid: 4242 }} }}", rank));
  }

  // `how` has the fields of a v1::RankEnd, and `node` further fields of its node's last report.
  void end_rank(uint32_t rank, const std::string& how, const std::string& node = "output_end: 0") {
    emit(fmt::format("progress {{ node: {0} ended {{ rank: {0} {1} }} done: true {2} }}", rank, how,
                     node));
  }

  void end() {
    v1::JobEvent event;
    *event.mutable_ended() = aggregate(record_);
    emit(std::move(event));
  }

  // These two end a launched job of one rank.
  void exit(int code, const std::string& more = "") {
    start_rank(0);
    end_rank(0, fmt::format("outcome: OUTCOME_EXITED code: {} {}", code, more));
    end();
  }
  void lose_host() {
    end_rank(0, "outcome: OUTCOME_LOST", "node_lost: true");
    end();
  }

  std::vector<wire::Request> requests;
  // Null once rankrun has closed the link.
  const JobLink::Callbacks* link = nullptr;

 private:
  uint64_t id_;
  const SessionClock& clock_;
  JobRecord record_;
};

// Each link that is opened from it adds a ScriptedJob. Job numbers count from 1.
class ScriptedLink final : public JobLink {
 public:
  ScriptedLink(std::deque<ScriptedJob>& jobs, const SessionClock& clock, ScriptedJob* job = nullptr)
      : jobs_(jobs), clock_(clock), job_(job) {
    if (job_ != nullptr) job_->link = &callbacks_;
  }
  ~ScriptedLink() override {
    if (job_ != nullptr) job_->link = nullptr;
  }

  void send(wire::Request request) override { job_->requests.push_back(std::move(request)); }
  void send(PacketView /*packet*/) override {}
  std::unique_ptr<JobLink> open_another() override {
    return std::make_unique<ScriptedLink>(jobs_, clock_,
                                          &jobs_.emplace_back(jobs_.size() + 1, clock_));
  }

 private:
  std::deque<ScriptedJob>& jobs_;
  const SessionClock& clock_;
  ScriptedJob* job_;
};

class SessionTest : public CommandLine {
 protected:
  // Parses the command line, and sets up what rankrun would for a session.
  const RunContext& prepare(const std::string& line, bool in_allocation = false) {
    run = parse(line);
    // The tests must not read their own stdin.
    run.spec.mutable_streams()->clear_stdin_ranks();
    signals.emplace(loop, clock, in_allocation, nullptr);
    return context.emplace(RunContext{.loop = loop,
                                      .clock = clock,
                                      .cluster = cluster,
                                      .run = run,
                                      .verbose = verbose,
                                      .signals = *signals,
                                      .on_done = [this] { is_done = true; }});
  }

  // Runs the loop, on which a display's thread and signals report back, until the condition holds.
  void run_until(const std::function<bool()>& condition) {
    int turns_left = 60'000;
    Timer check(loop, [&] {
      if (condition() || --turns_left == 0) loop.stop();
    });
    check.repeat(std::chrono::milliseconds(1));
    loop.run();
    if (!condition()) throw std::runtime_error("the awaited event has not come");
  }

  // Waits until that job has been submitted.
  ScriptedJob& job(size_t id) {
    run_until([&] { return jobs.size() >= id; });
    return jobs[id - 1];
  }

  Loop loop;
  ManualClock clock;
  std::deque<ScriptedJob> jobs;
  ScriptedLink cluster{jobs, clock};
  Invocation run;
  VerboseLog verbose{false, nullptr};
  std::optional<LauncherSignals> signals;
  std::optional<RunContext> context;
  bool is_done = false;
};

}  // namespace rankd
