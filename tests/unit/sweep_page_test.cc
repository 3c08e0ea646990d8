#include "lib/session/sweep/sweep_page.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "lib/base/core/time.h"
#include "lib/model/job/exit_status.h"

namespace rankd {
namespace {

using testing::HasSubstr;
using testing::Not;

// Feeds a log and a table as SweepSession does, with one-rank tasks that no process has to run.
class ImitatedSweep {
 public:
  struct Run {
    uint32_t host = 0;
    // Empty for a task that shares its cores.
    std::string cpus;
    int64_t start_ms = 0;
    int64_t length_ms = 0;
    int code = 0;
    std::string words;
  };

  explicit ImitatedSweep(uint32_t size)
      : items_(*Items::of_array(fmt::format("1-{}", size))), tasks_(size) {
    spec_.add_apps()->add_argv("./solver");
    spec_.set_directory("/study");
    spec_.mutable_streams()->set_output_directory("logs/%{item}");
  }

  void run_now(uint32_t task, const Run& run) {
    const JobRecord job = make_job(task, run);
    log_.add(job, *job.result(),
             run.code == 0 ? AttemptLog::End::kSucceeded : AttemptLog::End::kFailed, 0);
    run_earlier(task, run);
  }

  void run_earlier(uint32_t task, const Run& run) {
    tasks_.set(task,
               {.start_ns = time_of(run.start_ms),
                .end_ns = time_of(run.start_ms + run.length_ms),
                .attempts = 1,
                .exit_code = static_cast<uint8_t>(run.code)},
               fmt::format("n{}", run.host));
  }

  std::string page() const {
    return html_of_sweep({spec_, {}, std::bind_front(&ImitatedSweep::spec_of, this)},
                         {items_, tasks_, v1::EXIT_POLICY_LOWEST_RANK}, log_, no_topology);
  }

 private:
  static int64_t time_of(int64_t ms) { return kSecond + ms * kMillisecond; }

  v1::JobSpec spec_of(uint32_t task) const {
    v1::JobSpec spec = spec_;
    spec.mutable_task()->set_index(task);
    spec.mutable_task()->set_item(items_[task]);
    return spec;
  }

  JobRecord make_job(uint32_t task, const Run& run) const {
    JobRecord job;
    v1::JobEvent event;
    event.set_job(task + 1);
    event.set_time_ns(time_of(run.start_ms));
    *event.mutable_submitted()->mutable_spec() = spec_of(task);
    job.apply(event);
    v1::Plan& plan = *event.mutable_planned();
    plan.add_app_sizes(1);
    plan.add_bindings();
    v1::NodePlan& node = *plan.add_nodes();
    node.set_host(fmt::format("n{}", run.host));
    node.set_held_cpus(run.cpus);
    node.add_ranks(0);
    node.add_bindings(0);
    job.apply(event);
    event.set_time_ns(time_of(run.start_ms + run.length_ms));
    v1::RankEnd& end = *event.mutable_progress()->add_ended();
    end.set_outcome(v1::OUTCOME_EXITED);
    end.set_code(run.code);
    job.apply(event);
    *event.mutable_ended() = aggregate(job);
    job.apply(event);
    if (!run.words.empty()) job.add_last_words(job.id(), Rank(0), {run.words, ""});
    return job;
  }

  v1::JobSpec spec_;
  Items items_;
  TaskTable tasks_;
  AttemptLog log_;
};

size_t count_of(std::string_view text, std::string_view piece) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(piece, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

TEST(SweepPage, StaysSmallAndShowsTheOddFailureAmongManyTasksAndHosts) {
  constexpr uint32_t kTasks = 100'000;
  constexpr uint32_t kCores = 16;
  for (const uint32_t hosts : {1, 500}) {
    ImitatedSweep sweep(kTasks);
    std::vector<int64_t> free_from(size_t{hosts} * kCores);
    for (uint32_t task = 0; task < kTasks; ++task) {
      const uint32_t lane = task % free_from.size();
      ImitatedSweep::Run run{lane / kCores, std::to_string(lane % kCores), free_from[lane],
                             20'000 + int64_t{task} * 7919 % 40'000};
      free_from[lane] += run.length_ms + 500;
      if (task % 97 == 0) std::tie(run.code, run.words) = std::pair(1, fmt::format("NaN {}", task));
      if (task == 99'999) std::tie(run.code, run.words) = std::pair(1, "disk <full>");
      sweep.run_now(task, run);
    }
    const std::string page = sweep.page();
    EXPECT_LT(page.size(), 400'000);
    EXPECT_THAT(page, HasSubstr("98968 of 100000 tasks succeeded, 1032 failed"));
    EXPECT_THAT(page, HasSubstr("<td>1031</td>"));
    EXPECT_THAT(page, HasSubstr("last words:\n  disk &#60;full&#62;"));
    EXPECT_THAT(page, HasSubstr("/study/logs/100000/rank.0.err"));
    EXPECT_THAT(page, HasSubstr(R"(<path class="failed")"));
    EXPECT_EQ(count_of(page, "<details"), 26);
  }
}

TEST(SweepPage, StaysSmallWhenEveryTaskFailsInItsOwnWay) {
  constexpr uint32_t kTasks = 2000;
  ImitatedSweep sweep(kTasks);
  for (uint32_t task = 0; task < kTasks; ++task) {
    const std::string words = std::string(task % 100, 'x') + std::string(3000, '<');
    sweep.run_now(task, {task, "0", task, 10, static_cast<int>(1 + task % 255), words});
  }
  const std::string page = sweep.page();
  EXPECT_LT(page.size(), 400'000);
  EXPECT_THAT(page, HasSubstr("Below are 50 of the 2000 failures"));
  EXPECT_THAT(page, HasSubstr("<td>1950</td>"));
}

TEST(SweepPage, TasksThatShareCoresGetALaneEachWhileTheyOverlap) {
  ImitatedSweep sweep(3);
  sweep.run_now(0, {1, "", 0, 100});
  sweep.run_now(1, {1, "", 50, 100});
  sweep.run_now(2, {1, "", 100, 100});
  const std::string page = sweep.page();
  EXPECT_THAT(page, HasSubstr(">#2<"));
  EXPECT_THAT(page, Not(HasSubstr("#3<")));
  EXPECT_THAT(page, HasSubstr(R"(x="550.0" y="0.0" width="399.0" height="21.0"><title>task 2 )"));
}

TEST(SweepPage, RowsOfManyHostsAreNamedByTheirFirstAndLast) {
  ImitatedSweep sweep(400);
  for (uint32_t task = 0; task < 400; ++task) sweep.run_now(task, {task + 1, "0", 0, 100});
  EXPECT_THAT(sweep.page(), testing::ContainsRegex(">n1 to n10<.*>n91 to n100<.*>n391 to n400<"));
}

TEST(SweepPage, TheDaysBetweenEarlierRunsTakeNoRoom) {
  ImitatedSweep sweep(3);
  sweep.run_earlier(0, {1, "", 0, 1000});
  sweep.run_earlier(1, {1, "", 500'000'000, 1000});
  const std::string page = sweep.page();
  EXPECT_EQ(count_of(page, R"(width="399.0")"), 2);
  EXPECT_EQ(count_of(page, "<td>succeeded earlier</td>"), 2);
  EXPECT_EQ(count_of(page, "<td>not-run</td>"), 1);
}

}  // namespace
}  // namespace rankd
