// Which attempts a single job and a sweep make, and how each run ends.
#include <csignal>

#include "lib/session/run/job_session.h"
#include "lib/session/run/sweep_session.h"
#include "tests/unit/session_fixture.h"

namespace rankd {
namespace {

class Sessions : public SessionTest {
 protected:
  Sessions() { testing::internal::CaptureStderr(); }
  ~Sessions() override {
    if (!said) testing::internal::GetCapturedStderr();
  }

  void start(const std::string& line, bool in_allocation = false) {
    const RunContext& prepared = prepare(line, in_allocation);
    if (run.spec.has_task()) {
      sweep = PreparedSweep::prepare(run).value();
      const uint32_t most =
          run.sweep.max_parallel != 0 ? run.sweep.max_parallel : sweep->items.size();
      session =
          std::make_unique<SweepSession>(prepared, *sweep, TaskQueue(*sweep, {}, false), most);
    } else {
      session = std::make_unique<JobSession>(prepared);
    }
    session->start();
  }

  // Waits for the session's end, and returns its exit code.
  int finish() {
    run_until([this] { return is_done; });
    said = testing::internal::GetCapturedStderr();
    return session->close();
  }

  void run_job(size_t id, int code) {
    job(id).launch();
    job(id).exit(code);
  }

  // Sends this process a signal, and lets the loop deliver it.
  void receive(int signal) {
    bool has_arrived = false;
    const SignalWatch watch(loop, signal, [&] { has_arrived = true; });
    raise(signal);
    run_until([&] { return has_arrived; });
  }

  std::unique_ptr<PreparedSweep> sweep;
  std::unique_ptr<Session> session;
  // All that the session wrote to stderr.
  std::optional<std::string> said;
};

TEST_F(Sessions, AJobRunsAgainUntilItSucceeds) {
  start("--retries 5 app");
  run_job(1, 3);
  run_job(2, 4);
  run_job(3, 0);
  EXPECT_EQ(finish(), 0);
  EXPECT_EQ(jobs.size(), 3U);
  EXPECT_EQ(job(3).spec().attempt(), 2U);
  EXPECT_THAT(*said, HasSubstr("running the job again; this is retry 2 of 5\n"));
}

TEST_F(Sessions, AJobEndsWithTheCodeOfItsLastAttempt) {
  start("--retries 1 app");
  run_job(1, 3);
  run_job(2, 4);
  EXPECT_EQ(finish(), 4);
}

TEST_F(Sessions, ALostClusterCallsOffAJobsPendingRetry) {
  start("--retries 1 app");
  run_job(1, 3);
  session->give_up("the daemons have gone");
  EXPECT_EQ(finish(), 3);
  EXPECT_EQ(jobs.size(), 1U);
}

TEST_F(Sessions, ASchedulersWarningReachesARunningJobOnce) {
  start("app", true);
  job(1).launch();
  receive(SIGUSR1);
  receive(SIGUSR1);
  EXPECT_EQ(job(1).sent(wire::Request::kSignalJob).size(), 0U);
  clock.advance(std::chrono::milliseconds(250));
  EXPECT_EQ(job(1).sent(wire::Request::kSignalJob).size(), 1U);
  job(1).exit(0);
  EXPECT_EQ(finish(), 0);
}

TEST_F(Sessions, ASchedulersWarningStopsAJobThatStillWaitsForCores) {
  start("app", true);
  job(1).accept();
  receive(SIGUSR1);
  clock.advance(std::chrono::milliseconds(250));
  EXPECT_EQ(job(1).requests.back().cancel_job().signal(), SIGUSR1);
}

TEST_F(Sessions, ASweepKeepsOneTaskQueuedAndObeysMaxParallel) {
  start("--array 7-9 --max-parallel 2 app");
  job(1).accept();
  EXPECT_EQ(jobs.size(), 1U);
  v1::JobEvent planned;
  *planned.mutable_planned() = plan_of({1});
  job(1).emit(planned);
  job(2).launch();
  EXPECT_EQ(jobs.size(), 2U);
  job(2).exit(5);
  EXPECT_EQ(job(3).spec().task().item(), "9");
  run_job(3, 0);
  job(1).exit(0);
  EXPECT_EQ(finish(), 5);
  EXPECT_THAT(*said, HasSubstr("rankrun: 2 of 3 tasks succeeded, 1 failed\n"
                               "rankrun: failed: task 1 (8), with code 5\n"));
}

TEST_F(Sessions, ATasksRetryGoesAheadOfTasksThatHaveNotRun) {
  start("--array 1-2 --max-parallel 1 --retries 1 app");
  run_job(1, 3);
  EXPECT_EQ(job(2).spec().task().index(), 0U);
  run_job(2, 0);
  run_job(3, 0);
  EXPECT_EQ(finish(), 0);
  EXPECT_EQ(sweep->tasks[0].attempts, 2);
  EXPECT_EQ(sweep->tasks[1].attempts, 1);
}

TEST_F(Sessions, ATaskWhoseHostIsLostGetsThreeMoreAttemptsBesideItsRetries) {
  start("--array 1 --retries 1 app");
  for (size_t id = 1; id <= 5; ++id) {
    job(id).launch();
    job(id).lose_host();
  }
  EXPECT_EQ(finish(), 125);
  EXPECT_EQ(sweep->tasks[0].attempts, 5);
}

TEST_F(Sessions, ATaskWhoseTimeRanOutBeforeItStartedRunsAgain) {
  start("--array 1 --timeout 60 app");
  for (size_t id = 1; id <= 2; ++id) {
    job(id).launch();
    if (id == 2) job(id).start_rank(0);
    job(id).emit("stopping { reason: STOP_REASON_TIMEOUT signal: 15 }");
    job(id).end_rank(0, "outcome: OUTCOME_STOPPED");
    job(id).end();
  }
  EXPECT_EQ(finish(), 124);
  EXPECT_EQ(sweep->tasks[0].attempts, 2);
}

TEST_F(Sessions, FailFastCancelsTheOtherTasks) {
  start("--array 1-9 --max-parallel 2 --fail-fast app");
  job(1).launch();
  run_job(2, 6);
  run_until([&] { return jobs[0].requests.back().has_cancel_job(); });
  job(1).exit(1);
  EXPECT_EQ(finish(), 6);
  EXPECT_EQ(jobs.size(), 2U);
  EXPECT_TRUE(sweep->tasks[0].is_stopped);
}

TEST_F(Sessions, AWarnedTaskHasNotSucceededAndNoOtherStarts) {
  start("--array 1-9 --max-parallel 1 app");
  job(1).launch();
  receive(SIGUSR1);
  EXPECT_EQ(job(1).requests.back().signal_job().signal(), SIGUSR1);
  job(1).exit(0, fmt::format("warned_by: {}", SIGUSR1));
  EXPECT_EQ(finish(), 128 + SIGUSR1);
  EXPECT_EQ(jobs.size(), 1U);
  EXPECT_EQ(sweep->tasks.succeeded(), 0U);
}

TEST_F(Sessions, ARefusedTaskStopsTheSweep) {
  start("--array 1-9 app");
  job(1).refuse(fail("9 ranks do not fit").error());
  EXPECT_EQ(finish(), 125);
  EXPECT_EQ(*said, "rankrun: 9 ranks do not fit\n");
}

TEST_F(Sessions, ASweepWaitsTenMinutesForItsCluster) {
  start("--array 1-9 --max-parallel 1 --timeout 1 app");
  job(1).launch();
  job(1).lose_daemon();
  clock.advance(std::chrono::seconds(599));
  EXPECT_FALSE(is_done);
  clock.advance(std::chrono::seconds(2));
  EXPECT_EQ(finish(), 125);
  EXPECT_THAT(*said, HasSubstr("task 0 (1): rankd has gone; gave up after 600 s"));
}

}  // namespace
}  // namespace rankd
