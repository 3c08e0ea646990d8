// Seeded schedules of crashes, delays and duplicates against the real controller and node logic.
// Everything around them is imagined: time, the network, the disk, shepherds and users.
#include <gtest/gtest.h>

#include <csignal>
#include <deque>

#include "lib/job/events.h"
#include "lib/job/exit_status.h"
#include "tests/simulation/imagined_node.h"

namespace rankd {
namespace {

constexpr int kNodes = 3;
constexpr int kCores = 2;
constexpr int64_t kForEver = 100'000 * kSecond;

// A user with one job, who does what rankrun or rankctl would.
struct Submitter {
  size_t node = 0;
  v1::JobSpec spec;
  std::vector<Fate> fates;

  bool present = false;
  std::optional<JobId> job;
  std::optional<v1::CancelJobRequest> cancel;
  std::vector<v1::JobEvent> seen;
  std::string refusal;

  bool waits() const {
    return present && refusal.empty() && (seen.empty() || !seen.back().has_ended());
  }
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : time_(seed), head_(time_) {
    static const auto topology =
        Topology::from_description(fmt::format("package:1 core:{} pu:1", kCores)).value();
    for (size_t node = 0; node < kNodes; ++node) {
      nodes_.emplace_back(
          time_, head_, fmt::format("n{}", node + 1), topology,
          ImaginedNode::Callbacks{
              .fate_of =
                  [this](const wire::Launch& launch, Rank rank) {
                    return submitter_of(launch.spec()).fates.at(rank.value);
                  },
              .on_welcome = [this, node] { ask_again(node); },
              .on_reply = [this](const wire::ClientReply& reply) { take_reply(reply); }});
    }
    time_.run_for(3 * kSecond);
  }

  Timeline& time() { return time_; }
  ImaginedHead& head() { return head_; }
  ImaginedNode& node(size_t index) { return nodes_.at(index); }
  const JobRecord& record(size_t client) const {
    return head_.store().jobs().at(submitters_.at(client).job.value()).record;
  }

  bool was_refused(size_t client) const { return !submitters_.at(client).refusal.empty(); }

  size_t submit(int64_t after_ns, std::vector<Fate> fates, v1::JobSpec spec = {}) {
    const size_t client = submitters_.size();
    v1::App& app = *spec.add_apps();
    app.add_argv(time_.one_in(2) ? "mpi" : "plain");
    app.add_argv(std::to_string(client));
    app.mutable_placement()->set_size(fates.size());
    spec.set_directory("/");
    submitters_.push_back({static_cast<size_t>(time_.below(kNodes)), spec, std::move(fates)});
    time_.after(after_ns, [this, client] {
      submitters_[client].present = true;
      ask(client);
    });
    return client;
  }

  void cancel(size_t client, bool force) {
    std::optional<v1::CancelJobRequest>& request = submitters_[client].cancel;
    const bool forced = request && request->force();
    request.emplace().set_force(force || forced);
    ask(client);
  }

  void kill_terminal(size_t client) {
    Submitter& submitter = submitters_[client];
    if (!submitter.waits() || submitter.spec.detached()) return;
    submitter.present = false;
    if (!nodes_[submitter.node].registered()) return;
    wire::FromNode message;
    message.set_client_gone(client);
    nodes_[submitter.node].send(message);
  }

  void hang_shepherd(size_t index) {
    const std::optional<JobId> job = nodes_[index].any_running_job();
    if (!job) return;
    nodes_[index].hang_shepherd(*job);
    const size_t client = std::stoul(head_.store().jobs().at(*job).record.spec().apps(0).argv(1));
    time_.after(time_.below(5 * kSecond), [this, client] { cancel(client, true); });
  }

  void lose_power(size_t index, int64_t down_ns) {
    nodes_[index].lose_power(down_ns);
    for (size_t client = 0; client < submitters_.size(); ++client) {
      if (submitters_[client].node == index) kill_terminal(client);
    }
  }

  // Runs until every job has ended and nothing is left of any, and checks the store then.
  void finish(int64_t at_least_ns) {
    time_.run_for(at_least_ns);
    for (int round = 0; !is_idle(); ++round) {
      ASSERT_LT(round, 200) << "the cluster never came to rest\n" << describe();
      time_.run_for(3 * kSecond);
    }
    for (const auto& [id, job] : head_.store().jobs()) check_ranks(job);
    for (const Submitter& submitter : submitters_) {
      for (const v1::JobEvent& event : submitter.seen) {
        const Job& job = head_.store().jobs().at(JobId(event.job()));
        ASSERT_EQ(event.SerializeAsString(), job.events.at(event.offset()).bytes)
            << "a user saw an event that the store does not have";
      }
    }
  }

  // For a schedule whose faults all pass within the silence limit.
  void expect_nothing_lost() const {
    for (const Submitter& submitter : submitters_) EXPECT_EQ(submitter.refusal, "");
    for (const auto& [id, job] : head_.store().jobs()) {
      for (const v1::HistogramRow& row : job.record.result()->histogram()) {
        EXPECT_NE(row.outcome(), v1::OUTCOME_LOST) << describe();
      }
      const Submitter& submitter = submitter_of(job.record.spec());
      if (!submitter.present || submitter.cancel || submitter.spec.has_ending()) continue;
      const auto killed = std::ranges::find(submitter.fates, SIGSEGV, &Fate::signal);
      const auto failed = std::ranges::find_if(submitter.fates, &Fate::code);
      const int code = failed == submitter.fates.end() ? 0 : failed->code;
      EXPECT_EQ(job.record.result()->exit_code(),
                killed == submitter.fates.end() ? code : kExitSignalBase + SIGSEGV)
          << describe();
    }
  }

  std::string describe() const {
    std::string text;
    for (const auto& [id, job] : head_.store().jobs()) {
      for (const PackedEvent& event : job.events) text += event.unpack().ShortDebugString() + "\n";
    }
    return text;
  }

 private:
  const Submitter& submitter_of(const v1::JobSpec& spec) const {
    return submitters_.at(std::stoul(spec.apps(0).argv(1)));
  }

  void send(size_t client, const wire::Request& request) {
    wire::FromNode message;
    message.mutable_client_request()->set_client(client);
    message.mutable_client_request()->mutable_user()->set_uid(ImaginedHead::kOwner);
    *message.mutable_client_request()->mutable_request() = request;
    nodes_[submitters_[client].node].send(message);
  }

  // Says everything that it wants, whether or not the controller has heard it before.
  void ask(size_t client) {
    const Submitter& submitter = submitters_[client];
    if (!submitter.waits() || !nodes_[submitter.node].registered()) return;
    v1::SubmitJobRequest submit;
    *submit.mutable_spec() = submitter.spec;
    submit.set_idempotency_key(std::to_string(client));
    wire::Request request;
    if (!submitter.spec.detached()) {
      *request.mutable_run()->mutable_submit() = submit;
      request.mutable_run()->set_offset(submitter.seen.size());
    } else if (!submitter.job) {
      *request.mutable_submit_job() = submit;
    } else {
      request.mutable_watch_job()->set_job(submitter.job->value);
      request.mutable_watch_job()->set_offset(submitter.seen.size());
    }
    send(client, request);
    if (!submitter.cancel || !submitter.job) return;
    *request.mutable_cancel_job() = *submitter.cancel;
    request.mutable_cancel_job()->set_job(submitter.job->value);
    send(client, request);
  }

  void ask_again(size_t index) {
    for (size_t client = 0; client < submitters_.size(); ++client) {
      if (submitters_[client].node == index) ask(client);
    }
  }

  void take_reply(const wire::ClientReply& message) {
    Submitter& submitter = submitters_.at(message.client());
    const wire::Reply& reply = message.reply();
    if (reply.has_refusal() && !submitter.job) submitter.refusal = reply.refusal().message();
    if (reply.has_attached() || reply.has_submit_job()) {
      const JobId job(std::max(reply.attached().job(), reply.submit_job().job()));
      const std::optional<JobId> before = std::exchange(submitter.job, job);
      EXPECT_EQ(before.value_or(job), job);
      submitter.refusal.clear();
      if (!before) ask(message.client());
    }
    for (const v1::JobEvent& event : events_of(reply)) {
      EXPECT_LE(event.offset(), submitter.seen.size()) << "a user missed an event";
      if (event.offset() == submitter.seen.size()) submitter.seen.push_back(event);
    }
  }

  bool is_idle() {
    const auto has_ended = [](const auto& entry) { return entry.second.ended(); };
    return std::ranges::none_of(submitters_, &Submitter::waits) &&
           std::ranges::all_of(head_.store().jobs(), has_ended) &&
           std::ranges::all_of(nodes_, &ImaginedNode::is_idle) && head_.is_idle();
  }

  // Each rank has one end, which is the true one unless it says that the rank is lost.
  void check_ranks(const Job& job) const {
    const JobRecord& stored = job.record;
    EXPECT_EQ(stored.ended_ranks(), stored.size());
    for (Rank rank; rank.value < stored.size(); ++rank.value) {
      const v1::RankEnd& end = stored.end(rank);
      if (end.outcome() == v1::OUTCOME_LOST) {
        EXPECT_NE(stored.result()->exit_code(), 0);
        continue;
      }
      if (end.outcome() == v1::OUTCOME_STOPPED && !stored.has_started(rank)) continue;
      const size_t index = std::stoul(stored.status(rank).host().substr(1)) - 1;
      const v1::RankEnd& truth = nodes_.at(index).ends().at({job.id(), rank});
      EXPECT_EQ(std::tuple(end.outcome(), end.code(), end.signal()),
                std::tuple(truth.outcome(), truth.code(), truth.signal()));
    }
  }

  Timeline time_;
  ImaginedHead head_;
  std::deque<ImaginedNode> nodes_;
  std::vector<Submitter> submitters_;
};

// Jobs arrive, and faults strike, within this time.
constexpr int64_t kBusyTime = 6 * kSecond;

// Returns when it is submitted.
int64_t add_random_job(Simulation& world) {
  Timeline& time = world.time();
  std::vector<Fate> fates(1 + time.below(int64_t{kNodes} * kCores));
  for (Fate& fate : fates) {
    fate.after_ns = time.below(time.one_in(3) ? 20 * kMillisecond : 2 * kSecond);
    if (time.one_in(4)) fate.code = static_cast<int>(time.below(5));
    if (time.one_in(15)) fate.signal = SIGSEGV;
  }
  v1::JobSpec spec;
  spec.set_detached(time.one_in(3));
  const int64_t ending = time.below(8);
  if (ending < 2) fates.back().after_ns = kForEver;
  if (ending == 0) spec.mutable_ending()->set_timeout_ms(1 + time.below(40'000));
  const int64_t start_ns = time.below(kBusyTime);
  const size_t client = world.submit(start_ns, fates, spec);
  time.after(start_ns + 1 + time.below(time.one_in(2) ? 10 * kMillisecond : 3 * kSecond),
             [&world, client, ending] {
               if (ending == 1) world.cancel(client, world.time().one_in(2));
               if (ending == 2) world.kill_terminal(client);
             });
  return start_ns;
}

// A harsh fault may cost a job its ranks. The others must cost only time.
void strike(Simulation& world, bool harsh) {
  Timeline& time = world.time();
  const size_t index = time.below(kNodes);
  ImaginedNode& node = world.node(index);
  const int64_t short_ns = time.below(time.one_in(2) ? 100 * kMillisecond : 10 * kSecond);
  const int64_t any_ns = time.one_in(2) ? short_ns : time.below(50 * kSecond);
  switch (time.below(harsh ? 10 : 7)) {
    case 0:
    case 1:
      return world.head().crash(any_ns);
    case 2:
      return node.crash(harsh ? any_ns : short_ns);
    case 3:
      return node.cut_cable(harsh ? any_ns : short_ns);
    case 4:
      return world.head().fill_disk(harsh ? any_ns : short_ns);
    case 5:
      return world.head().pause(any_ns);
    case 6:
      return node.lend_core(short_ns);
    case 7:
      return world.lose_power(index, any_ns);
    case 8:
      return world.hang_shepherd(index);
    default:
      if (const std::optional<JobId> job = node.any_running_job()) node.kill_shepherd(*job);
  }
}

std::string run_schedule(uint64_t seed) {
  Simulation world(seed);
  Timeline& time = world.time();
  const bool harsh = seed % 2 == 1;
  for (int jobs = 0; jobs < 4; ++jobs) {
    const int64_t start_ns = add_random_job(world);
    // A launch takes milliseconds, so faults at random times would seldom meet one.
    for (const int64_t window_ns : {15 * kMillisecond, 3 * kSecond}) {
      if (time.one_in(4)) continue;
      time.after(start_ns + time.below(window_ns), [&world, harsh] { strike(world, harsh); });
    }
  }
  world.finish(2 * kBusyTime);
  if (!harsh && !testing::Test::HasFailure()) world.expect_nothing_lost();
  return seed == 1 ? world.describe() : "";
}

constexpr int kSchedulesPerTest = 100;

class Schedules : public testing::TestWithParam<int> {};

TEST_P(Schedules, GrantNoCoreTwiceLoseNoStatusAndEndEveryJob) {
  for (int seed = GetParam(); seed < GetParam() + kSchedulesPerTest && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    run_schedule(seed);
  }
}

INSTANTIATE_TEST_SUITE_P(Simulation, Schedules, testing::Range(0, 1000, kSchedulesPerTest));

TEST(Simulation, OneSeedGivesOneHistory) { EXPECT_EQ(run_schedule(1), run_schedule(1)); }

std::vector<Fate> endless_ranks() { return {size_t{kNodes} * kCores, {.after_ns = kForEver}}; }

v1::JobSpec detached() {
  v1::JobSpec spec;
  spec.set_detached(true);
  return spec;
}

// The nodes' clocks are up to 15 minutes off, and the first failure is the last to be reported.
TEST(Simulation, TheCauseIsTheFirstFailureWhateverTheClocksAndTheOrderOfReports) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Simulation world(seed);
    std::vector<Fate> fates = endless_ranks();
    fates[5] = {.after_ns = 2 * kSecond, .signal = SIGSEGV};
    fates[0] = {.after_ns = 3 * kSecond, .signal = SIGABRT};
    const size_t client = world.submit(0, fates);
    world.time().after(1500 * kMillisecond, [&] {
      if (seed % 2 == 0) world.node(2).cut_cable(5 * kSecond);
      if (seed % 2 == 1) world.node(2).crash(5 * kSecond);
    });
    world.finish(kSecond);
    EXPECT_EQ(world.record(client).result()->cause().rank(), 5) << "seed " << seed;
    EXPECT_EQ(world.record(client).result()->exit_code(), kExitSignalBase + SIGSEGV);
  }
}

TEST(Simulation, ASilentNodeIsGivenUpAtTheLimitAndNamed) {
  Simulation world(0);
  const size_t client = world.submit(0, endless_ranks(), detached());
  world.time().run_for(2 * kSecond);
  world.node(1).cut_cable(100 * kSecond);
  world.time().run_for(ImaginedHead::kSilenceLimit - 6 * kSecond);
  EXPECT_EQ(world.record(client).state(), v1::JOB_STATE_RUNNING);
  world.time().run_for(7 * kSecond);
  EXPECT_EQ(world.record(client).outcome(Rank(2)), v1::OUTCOME_LOST);
  world.finish(0);
  EXPECT_EQ(world.record(client).result()->cause().host(), "n2");
  EXPECT_EQ(world.record(client).result()->exit_code(), kExitRuntime);
}

TEST(Simulation, ANodeThatReturnsGetsNoJobUntilItsLeftoversAreGone) {
  Simulation world(0);
  const size_t first = world.submit(0, endless_ranks(), detached());
  world.time().run_for(2 * kSecond);
  world.node(1).hang_shepherd(world.record(first).id());
  world.node(1).cut_cable(2 * ImaginedHead::kSilenceLimit);
  world.time().run_for(2 * ImaginedHead::kSilenceLimit);
  for (int round = 0; round < 100 && !world.node(1).registered(); ++round) {
    world.time().run_for(100 * kMillisecond);
  }
  const size_t second = world.submit(0, std::vector<Fate>(endless_ranks().size()));
  world.finish(kSecond);
  EXPECT_EQ(world.record(second).result()->exit_code(), 0);
}

// The jobs meet the failure while they wait, claim their cores or are about to be launched.
TEST(Simulation, AJobThatIsRefusedBecauseTheStoreFailsLeavesNoTrace) {
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation world(seed);
    Timeline& time = world.time();
    constexpr size_t kJobs = 4;
    for (size_t client = 0; client < kJobs; ++client) {
      world.submit(time.below(20 * kMillisecond), std::vector<Fate>(1 + time.below(4)),
                   time.one_in(2) ? detached() : v1::JobSpec());
    }
    time.after(time.below(20 * kMillisecond), [&] { world.head().break_disk(2 * kSecond); });
    world.finish(3 * kSecond);
    size_t accepted = 0;
    for (size_t client = 0; client < kJobs; ++client) {
      if (world.was_refused(client)) continue;
      ++accepted;
      EXPECT_EQ(world.record(client).result()->exit_code(), 0);
    }
    EXPECT_EQ(world.head().store().jobs().size(), accepted);
    refused += kJobs - accepted;
  }
  EXPECT_GT(refused, 100);
}

TEST(Simulation, AControllerThatWasSuspendedDoesNotBlameItsNodes) {
  for (int64_t seconds = 20; seconds < 70; seconds += 3) {
    Simulation world(seconds);
    const size_t client = world.submit(0, {size_t{kNodes} * kCores, {.after_ns = 80 * kSecond}});
    world.time().after(2 * kSecond, [&] { world.head().pause(seconds * kSecond); });
    world.finish(kSecond);
    EXPECT_EQ(world.record(client).result()->exit_code(), 0) << seconds << " s";
  }
}

}  // namespace
}  // namespace rankd
