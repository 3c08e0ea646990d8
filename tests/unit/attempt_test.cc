// One attempt at a job or a task: what it says, how long it waits, and when it may be retried.
#include <csignal>

#include "lib/net/channel/output_batch.h"
#include "lib/session/run/prepared_sweep.h"
#include "tests/unit/session_fixture.h"

namespace rankd {
namespace {

using namespace std::chrono_literals;

struct RecordingDisplay final : AttemptDisplay {
  void open(const JobRecord& /*job*/) override {}
  void write_output(const JobRecord& /*job*/, std::string /*batch*/, Task on_written) override {
    unwritten.push_back(std::move(on_written));
  }
  void end_lines(const JobRecord& /*job*/, RankSet ranks) override { ended = std::move(ranks); }
  void write_text(std::string more) override { text += more; }

  std::string text;
  std::vector<Task> unwritten;
  RankSet ended;
};

class Attempts : public SessionTest {
 protected:
  // With --array, it submits the first task.
  ScriptedJob& submit(const std::string& line, bool follows_a_launch = false) {
    prepare(line);
    const v1::JobSpec spec =
        run.spec.has_task() ? PreparedSweep::prepare(run).value()->spec_of(0).value() : run.spec;
    return submit(AttemptPlan{.spec = spec, .follows_a_launch = follows_a_launch});
  }

  ScriptedJob& submit(const AttemptPlan& plan) {
    result.reset();
    attempt.emplace(
        *context, shared, nullptr, plan,
        JobAttempt::Callbacks{.on_event = [](const v1::JobEvent& /*event*/) {},
                              .on_over = [this](v1::JobResult last) { result = std::move(last); },
                              .on_overdue = [](int /*signal*/) {},
                              .is_wait_expected = [] { return false; }});
    attempt->submit(plan.spec);
    return jobs.back();
  }

  RecordingDisplay display;
  JobAttempt::Shared shared{display, Notices::kAll};
  std::optional<JobAttempt> attempt;
  std::optional<v1::JobResult> result;
};

TEST_F(Attempts, AJobThatStartsSlowlyNamesItsHostOnce) {
  ScriptedJob& slow = submit("app");
  slow.launch(2);
  slow.start_rank(0);
  clock.advance(3s);
  EXPECT_EQ(display.text, "");
  clock.advance(1s);
  EXPECT_EQ(display.text, "rankrun: waiting for rank 1 on n2 to start\n");
  clock.advance(50s);
  EXPECT_EQ(display.text, "rankrun: waiting for rank 1 on n2 to start\n");
}

TEST_F(Attempts, ATaskThatStartsSlowlySaysTheSame) {
  submit("--array 1-2 app").launch();
  clock.advance(4s);
  EXPECT_EQ(display.text, "rankrun: task 0: waiting for rank 0 on n1 to start\n");
}

TEST_F(Attempts, ARankThatIsLateForMpiInitIsNamedAfterThreeSeconds) {
  ScriptedJob& slow = submit("app");
  slow.launch(2);
  slow.start_rank(0);
  slow.start_rank(1);
  slow.emit("progress { node: 0 phases: ['', '', '0', ''] }");
  slow.emit("progress { node: 1 phases: ['1', '', '', ''] }");
  clock.advance(4s);
  EXPECT_EQ(display.text, "rankrun: waiting for rank 1 on n2 to reach MPI_Init\n");
}

TEST_F(Attempts, AFenceMayTakeThirtySecondsBeforeTheLateRankIsNamed) {
  ScriptedJob& slow = submit("app");
  slow.launch(2);
  slow.start_rank(0);
  slow.start_rank(1);
  slow.emit("progress { node: 0 phases: ['', '', '0', ''] }");
  slow.emit("progress { node: 1 phases: ['', '1', '', ''] }");
  clock.advance(30s);
  EXPECT_EQ(display.text, "");
  clock.advance(1s);
  EXPECT_EQ(display.text, "rankrun: waiting for rank 1 on n2 to join the others in a fence\n");
}

TEST_F(Attempts, AWaitForCoresIsExplainedAfterASecond) {
  ScriptedJob& queued = submit("app");
  queued.accept();
  queued.emit("waiting { reason: 'job 9 holds the cores' }");
  clock.advance(999ms);
  EXPECT_EQ(display.text, "");
  clock.advance(1ms);
  EXPECT_EQ(display.text, "rankrun: job 1 is waiting: job 9 holds the cores\n");
}

TEST_F(Attempts, AClusterGetsThirtySecondsToAcceptTheJob) {
  submit("app");
  clock.advance(30s);
  EXPECT_FALSE(result);
  clock.advance(1s);
  EXPECT_EQ(result.value().exit_code(), 125);
  EXPECT_EQ(result->message(),
            "the cluster does not answer; gave up after 30 s. If the job has started, it will be "
            "killed");
}

TEST_F(Attempts, AWaitingJobMayHaveStartedWhenItsClusterIsGivenUp) {
  ScriptedJob& queued = submit("app");
  queued.accept();
  queued.emit("waiting { reason: 'job 9 holds the cores' }");
  queued.lose_daemon();
  clock.advance(601s);
  EXPECT_TRUE(result.value().message().ends_with("If the job has started, it will be killed"));
}

TEST_F(Attempts, ARunningJobWaitsTenMinutesForItsCluster) {
  ScriptedJob& running = submit("app");
  running.launch();
  running.lose_daemon();
  clock.advance(600s);
  EXPECT_FALSE(result);
  EXPECT_EQ(display.text, "rankrun: rankd has gone; still trying\n");
  clock.advance(1s);
  EXPECT_EQ(result.value().message(), "rankd has gone; gave up after 600 s");
}

TEST_F(Attempts, AfterAnOutageItAsksForTheEventsThatItLacksAndRepeatsItsSignals) {
  ScriptedJob& running = submit("app");
  running.launch();
  attempt->job().signal(SIGUSR1);
  running.lose_daemon();
  clock.advance(4s);
  const std::vector<wire::Request> runs = running.sent(wire::Request::kRun);
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_EQ(runs[1].run().offset(), 2U);
  EXPECT_EQ(runs[1].run().submit().idempotency_key(), runs[0].run().submit().idempotency_key());
  running.attach();
  EXPECT_THAT(display.text, testing::EndsWith("rankrun: the cluster is back\n"));
  const std::vector<wire::Request> sent = running.sent(wire::Request::kSignalJob);
  ASSERT_EQ(sent.size(), 2U);
  EXPECT_EQ(sent[0].SerializeAsString(), sent[1].SerializeAsString());
}

TEST_F(Attempts, AnUnavailableClusterIsFinalOnlyForTheFirstJobOfARun) {
  const Error away{ErrorKind::kUnavailable, "no controller"};
  submit("app").refuse(away);
  EXPECT_EQ(result.value().message(), "no controller");
  submit(AttemptPlan{.spec = run.spec, .follows_a_launch = true}).refuse(away);
  clock.advance(599s);
  EXPECT_FALSE(result);
}

TEST_F(Attempts, TheTimeLimitHoldsWithoutTheController) {
  submit("--timeout 20 --grace 2 app").launch();
  clock.advance(26s);
  EXPECT_FALSE(result);
  clock.advance(1s);
  EXPECT_EQ(result.value().exit_code(), 124);
  EXPECT_THAT(result->message(), HasSubstr("time limit of 20 s"));
}

TEST_F(Attempts, TheTimeLimitWaitsForOutputThatIsStillBeingRead) {
  ScriptedJob& running = submit("--timeout 1 --grace 0 app");
  running.launch();
  std::string batch;
  append_output(batch, v1::Output(), Envelope("line\n"));
  PacketView packet(Endpoint::of_node(0), wire::Segment(), batch);
  packet.set_job(JobId(1));
  running.link->on_packet(packet);
  ASSERT_EQ(display.unwritten.size(), 1U);
  running.end_rank(0, "outcome: OUTCOME_EXITED code: 0");
  clock.advance(50s);
  EXPECT_FALSE(result);
  display.unwritten[0]();
  clock.advance(6s);
  EXPECT_EQ(result.value().exit_code(), 124);
}

TEST_F(Attempts, TimeInWhichRankrunWasSuspendedIsNoOutage) {
  ScriptedJob& running = submit("app");
  running.launch();
  running.lose_daemon();
  clock.suspend(1h);
  EXPECT_FALSE(result);
}

TEST_F(Attempts, AnInterruptBecomesAKillAfterTheDefaultGraceOfTenSeconds) {
  ScriptedJob& running = submit("app");
  running.launch();
  attempt->job().interrupt(SIGTERM);
  // A scheduler may send the same signal twice.
  attempt->job().interrupt(SIGTERM);
  clock.advance(10s);
  ASSERT_EQ(running.sent(wire::Request::kCancelJob).size(), 1U);
  EXPECT_FALSE(running.requests.back().cancel_job().force());
  clock.advance(1s);
  EXPECT_TRUE(running.requests.back().cancel_job().force());
  clock.advance(7s);
  EXPECT_EQ(result.value().exit_code(), 128 + SIGTERM);
}

TEST_F(Attempts, TheLinesOfALostHostAreNotHeldBack) {
  ScriptedJob& running = submit("--array 1 --keep-going app");
  running.launch(2);
  running.end_rank(1, "outcome: OUTCOME_LOST", "output_loss: 'its node was lost'");
  EXPECT_EQ(display.ended, RankSet::parse("1").value());
}

TEST_F(Attempts, ARetryAvoidsTheLostHostAndUsesUpTheCount) {
  ScriptedJob& first = submit("--retries 1 app");
  first.launch();
  first.lose_host();
  ScriptedJob& second = submit(attempt->plan_retry(result.value(), false).value());
  EXPECT_EQ(second.spec().attempt(), 1U);
  EXPECT_THAT(second.spec().placement().avoided_hosts(), ElementsAre("n1"));
  EXPECT_TRUE(second.spec().placement().skip_unavailable_hosts());
  second.launch();
  second.exit(3);
  EXPECT_FALSE(attempt->plan_retry(result.value(), false));
}

TEST_F(Attempts, SuccessesRefusalsAndCancelledJobsAreNotRetried) {
  submit("--retries 5 app").launch();
  jobs.back().exit(0);
  EXPECT_FALSE(attempt->plan_retry(result.value(), false));
  submit(AttemptPlan{run.spec}).refuse(fail("too large").error());
  EXPECT_FALSE(attempt->plan_retry(result.value(), false));
  submit(AttemptPlan{run.spec}).launch();
  attempt->job().interrupt(SIGINT);
  jobs.back().exit(3);
  EXPECT_FALSE(attempt->plan_retry(result.value(), false));
}

}  // namespace
}  // namespace rankd
