// Seeded schedules of crashes, delays and duplicates, and some directed ones.
#include "tests/simulation/simulation.h"

namespace rankd {
namespace {

constexpr int kNodes = Simulation::kNodes;
constexpr int kCores = Simulation::kCores;
constexpr int64_t kForEver = 100'000 * kSecond;
// Jobs arrive, and faults strike, within this time.
constexpr int64_t kBusyTime = 6 * kSecond;

Program random_program(Timeline& time, bool detached) {
  Program program{.fates = std::vector<Fate>(1 + time.below(int64_t{kNodes} * kCores))};
  for (Fate& fate : program.fates) {
    fate.after_ns = time.below(time.one_in(3) ? 20 * kMillisecond : 2 * kSecond);
    if (time.one_in(4)) fate.code = static_cast<int>(time.below(5));
    if (time.one_in(15)) fate.signal = SIGSEGV;
  }
  program.output_messages = static_cast<int>(time.below(4));
  if (!detached && time.one_in(3)) program.input_messages = static_cast<int>(time.below(6));
  program.uses_mpi = !time.one_in(3);
  if (!program.uses_mpi) return program;
  program.collectives = static_cast<int>(time.below(5));
  program.spawns = time.one_in(2);
  return program;
}

// Warnings, and perhaps a suspension that ends.
void add_random_signals(Timeline& time, SimulatedUser& user, int64_t start_ns) {
  const auto send_at = [&](int64_t after_ns, uint32_t number) {
    time.after(after_ns, [&user, number] { user.signal(number); });
  };
  for (int64_t count = time.below(3); count > 0; --count)
    send_at(start_ns + time.below(3 * kSecond), SIGUSR1);
  if (!time.one_in(3)) return;
  const int64_t suspension_ns = start_ns + time.below(kSecond);
  send_at(suspension_ns, SIGTSTP);
  send_at(suspension_ns + time.below(5 * kSecond), SIGCONT);
}

// Returns when it is submitted.
int64_t add_random_job(Simulation& world) {
  Timeline& time = world.time();
  v1::JobSpec spec;
  spec.set_detached(time.one_in(3));
  Program program = random_program(time, spec.detached());
  const int64_t ending = time.below(8);
  if (ending < 2) program.fates.back().after_ns = kForEver;
  if (ending == 0) spec.mutable_ending()->set_timeout_ms(1 + time.below(40'000));
  if (time.one_in(3)) spec.mutable_ending()->set_keep_going(true);
  const int64_t start_ns = time.below(kBusyTime);
  SimulatedUser& user = world.submit(start_ns, program, spec);
  // Nobody would resume a detached job whose user has been lost with a node.
  if (!spec.detached()) add_random_signals(time, user, start_ns);
  if (time.one_in(3)) user.stall_reader(start_ns + time.below(10 * kSecond));
  time.after(start_ns + 1 + time.below(time.one_in(2) ? 10 * kMillisecond : 3 * kSecond),
             [&time, &user, ending] {
               if (ending == 1) user.cancel(time.one_in(2));
               if (ending == 2) user.kill();
             });
  return start_ns;
}

// A harsh fault may cost a job its ranks. The others must cost only time.
void strike(Simulation& world, bool harsh) {
  Timeline& time = world.time();
  const size_t index = time.below(kNodes);
  SimulatedNode& node = world.node(index);
  const int64_t short_ns = time.below(time.one_in(2) ? 100 * kMillisecond : 10 * kSecond);
  const int64_t any_ns = time.one_in(2) ? short_ns : time.below(50 * kSecond);
  switch (time.below(harsh ? 12 : 7)) {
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
    case 9:
      return node.block_packets_to(world.node(time.below(kNodes)),
                                   time.one_in(2) ? any_ns : kForEver);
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

TEST_P(Schedules, GrantNoCoreTwiceLoseNothingSilentlyAndEndEveryWait) {
  for (int seed = GetParam(); seed < GetParam() + kSchedulesPerTest && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    run_schedule(seed);
  }
}

INSTANTIATE_TEST_SUITE_P(Simulation, Schedules, testing::Range(0, 1000, kSchedulesPerTest));

TEST(Simulation, OneSeedGivesOneHistory) { EXPECT_EQ(run_schedule(1), run_schedule(1)); }

Program on_every_core(int64_t duration_ns = 0) {
  return {.fates = {size_t{kNodes} * kCores, {.after_ns = duration_ns}}};
}

v1::JobSpec detached() {
  v1::JobSpec spec;
  spec.set_detached(true);
  return spec;
}

// The nodes' clocks are up to 15 minutes off, and the first failure is the last to be reported.
TEST(Simulation, TheCauseIsTheFirstFailureWhateverTheClocksAndTheOrderOfReports) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Simulation world(seed);
    Program program = on_every_core(kForEver);
    program.fates[5] = {.after_ns = 2 * kSecond, .signal = SIGSEGV};
    program.fates[0] = {.after_ns = 3 * kSecond, .signal = SIGABRT};
    const SimulatedUser& user = world.submit(0, program);
    world.time().after(1500 * kMillisecond, [&] {
      if (seed % 2 == 0) world.node(2).cut_cable(5 * kSecond);
      if (seed % 2 == 1) world.node(2).crash(5 * kSecond);
    });
    world.finish(kSecond);
    EXPECT_EQ(world.record(user).result()->cause().rank(), 5) << "seed " << seed;
    EXPECT_EQ(world.record(user).result()->exit_code(), kExitSignalBase + SIGSEGV);
  }
}

TEST(Simulation, ANodeThatReturnsGetsEachSignalOnceAndNoSuspensionThatIsOver) {
  Simulation world(0);
  SimulatedUser& user = world.submit(0, on_every_core(60 * kSecond), {}, 0);
  world.time().run_for(2 * kSecond);
  user.signal(SIGUSR1);
  world.time().run_for(kSecond);
  world.node(1).crash(10 * kSecond);
  for (const int number : {SIGTSTP, SIGUSR1, SIGCONT}) user.signal(number);
  world.time().after(2 * kSecond, [&] { world.head().crash(kSecond); });
  world.time().after(20 * kSecond, [&] { world.node(1).crash(kSecond); });
  world.finish(kSecond);
  EXPECT_EQ(world.truth().signals.at({*user.job(), 0}), user.signals());
  EXPECT_EQ(world.truth().signals.at({*user.job(), 1}),
            std::vector<uint32_t>({SIGUSR1, SIGUSR1, SIGCONT}));
}

TEST(Simulation, ASilentNodeIsGivenUpAtTheLimitAndNamed) {
  Simulation world(0);
  const SimulatedUser& user = world.submit(0, on_every_core(kForEver), detached());
  world.time().run_for(2 * kSecond);
  world.node(1).cut_cable(100 * kSecond);
  world.time().run_for(SimulatedHead::kSilenceLimit - 6 * kSecond);
  EXPECT_EQ(world.record(user).state(), v1::JOB_STATE_RUNNING);
  world.time().run_for(7 * kSecond);
  EXPECT_EQ(world.record(user).outcome(Rank(2)), v1::OUTCOME_LOST);
  world.finish(0);
  EXPECT_EQ(world.record(user).result()->cause().host(), "n2");
  EXPECT_EQ(world.record(user).result()->exit_code(), kExitRuntime);
}

TEST(Simulation, ANodeThatReturnsGetsNoJobUntilItsLeftoversAreGone) {
  Simulation world(0);
  const SimulatedUser& first = world.submit(0, on_every_core(kForEver), detached());
  world.time().run_for(2 * kSecond);
  world.node(1).hang_shepherd(world.record(first).id());
  world.node(1).cut_cable(2 * SimulatedHead::kSilenceLimit);
  world.time().run_for(2 * SimulatedHead::kSilenceLimit);
  for (int round = 0; round < 100 && !world.node(1).registered(); ++round) {
    world.time().run_for(100 * kMillisecond);
  }
  const SimulatedUser& second = world.submit(0, on_every_core());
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
    std::vector<const SimulatedUser*> users;
    while (users.size() < kJobs) {
      const Program program{.fates = std::vector<Fate>(1 + time.below(4))};
      const v1::JobSpec spec = time.one_in(2) ? detached() : v1::JobSpec();
      users.push_back(&world.submit(time.below(20 * kMillisecond), program, spec));
    }
    time.after(time.below(20 * kMillisecond), [&] { world.head().break_disk(2 * kSecond); });
    world.finish(3 * kSecond);
    size_t accepted = 0;
    for (const SimulatedUser* user : users) {
      if (!user->refusal().empty()) continue;
      ++accepted;
      EXPECT_EQ(world.record(*user).result()->exit_code(), 0);
    }
    EXPECT_EQ(world.head().store().jobs().size(), accepted);
    refused += kJobs - accepted;
  }
  EXPECT_GT(refused, 100);
}

TEST(Simulation, AControllerThatWasSuspendedDoesNotBlameItsNodes) {
  for (int64_t seconds = 20; seconds < 70; seconds += 3) {
    Simulation world(seconds);
    const SimulatedUser& user = world.submit(0, on_every_core(80 * kSecond));
    world.time().after(2 * kSecond, [&] { world.head().pause(seconds * kSecond); });
    world.finish(kSecond);
    EXPECT_EQ(world.record(user).result()->exit_code(), 0) << seconds << " s";
  }
}

TEST(Simulation, OutputThatDiesWithItsShepherdAfterTheLastExitIsNamed) {
  Simulation world(0);
  Program program = on_every_core();
  program.output_messages = 10;
  SimulatedUser& user = world.submit(0, program);
  user.stall_reader(10 * kSecond);
  world.time().run_for(5 * kSecond);
  ASSERT_EQ(world.record(user).ended_ranks(), kNodes * kCores);
  world.node(1).kill_shepherd(*user.job());
  world.finish(0);
  const v1::JobResult& result = *world.record(user).result();
  EXPECT_EQ(result.exit_code(), kExitRuntime);
  ASSERT_EQ(result.lost_output_size(), 1);
  EXPECT_EQ(result.lost_output(0).ranks(), "2-3");
}

TEST(Simulation, NeitherGraceNorAStalledReaderHoldsCoresPastAMinuteAfterTheSitesLimit) {
  for (uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation world(seed, {.time_seconds = 10});
    Program program = on_every_core(kForEver);
    program.output_messages = 10;
    v1::JobSpec spec;
    spec.mutable_ending()->set_grace_ms(300'000);
    SimulatedUser& user = world.submit(0, program, spec);
    user.stall_reader(300 * kSecond);
    if (seed % 2 == 1) world.time().after(30 * kSecond, [&] { world.head().crash(kSecond); });
    world.time().run_for(69 * kSecond);
    EXPECT_FALSE(world.head().is_idle());
    world.time().run_for(3 * kSecond);
    ASSERT_TRUE(world.head().is_idle()) << world.describe();
    world.finish(0);
    EXPECT_EQ(world.record(user).result()->exit_code(), kExitTimeout);
  }
}

TEST(Simulation, SurvivorsPassTheirOwnFencesWhenTheRootOfTheTreeIsLost) {
  for (uint64_t seed = 0; seed < 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation world(seed);
    Program program = on_every_core(5 * kSecond);
    program.uses_mpi = true;
    program.collectives = 8;
    v1::JobSpec spec;
    spec.mutable_ending()->set_keep_going(true);
    const SimulatedUser& user = world.submit(0, program, spec, 2);
    world.time().after(kSecond + world.time().below(kSecond),
                       [&] { world.lose_power(0, 2 * SimulatedHead::kSilenceLimit); });
    world.finish(3 * kSecond);
    EXPECT_EQ(world.record(user).outcome(Rank(0)), v1::OUTCOME_LOST);
    EXPECT_EQ(world.record(user).outcome(Rank(2)), v1::OUTCOME_EXITED);
    EXPECT_GE(world.truth().passed_collectives, 6);
  }
}

TEST(Simulation, ASpawnCompletesOnceWheneverTheControllerRestarts) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Simulation world(seed);
    const SimulatedUser& user =
        world.submit(0, {.fates = {Fate()}, .uses_mpi = true, .spawns = true});
    world.time().after(world.time().below(40 * kMillisecond), [&] { world.head().crash(kSecond); });
    world.finish(kSecond);
    EXPECT_EQ(world.truth().spawns, 1);
    EXPECT_EQ(world.record(user).spawned().size(), 1);
    EXPECT_EQ(world.record(user).result()->exit_code(), 0);
  }
}

TEST(Simulation, AJobBehindAFirewallEndsAndNamesBothHosts) {
  Simulation world(0);
  world.node(1).block_packets_to(world.node(0), kForEver);
  Program program = on_every_core();
  program.output_messages = 1;
  const SimulatedUser& user = world.submit(0, program, {}, 0);
  world.finish(kSecond);
  const v1::JobResult& result = *world.record(user).result();
  EXPECT_EQ(result.exit_code(), kExitRuntime);
  EXPECT_TRUE(result.message().starts_with("n2 cannot connect to n1")) << result.message();
}

}  // namespace
}  // namespace rankd
