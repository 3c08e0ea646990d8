// The commands that list, show, follow and stop jobs.
#include <future>

#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/base/os/surroundings.h"
#include "lib/client/job_follower.h"
#include "lib/client/local_runs.h"
#include "lib/client/topologies.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/document.h"
#include "lib/report/html_report.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "lib/report/stack_text.h"

namespace rankd {
namespace {

constexpr size_t kRecentJobs = 100;
constexpr size_t kMostAwaitedAtOnce = 64;

Result<int> send_to_job(const Arguments& arguments, uint64_t job, wire::Request request) {
  RANKD_TRY(RANKD_TRY(connect_for_job(arguments, job, Privileges::kKeep)).call(std::move(request)));
  return 0;
}

Result<uint32_t> signal_number(const std::string& text) {
  const std::optional<int> number = parse_signal(text);
  if (!number) return fail("\"{}\" is not a signal; use a name such as USR1, or a number", text);
  return static_cast<uint32_t>(*number);
}

void report_retry(const JobRecord& failed) {
  Console console;
  const std::string prefix = fmt::format("rankctl: job {}", failed.id().value);
  write_exit_report(failed, ExitReport::kAuto, prefix, console.sink(STDERR_FILENO));
  console.write(STDERR_FILENO,
                message_line(prefix, fmt::format("{}, as job {}", failed.result()->retry_decision(),
                                                 failed.result()->next_job())));
}

// `unread` has the output that `attach` could not read.
Result<int> report_end(const JobRecord& job, const Arguments& arguments, const std::string& prefix,
                       const v1::JobResult& unread = {}) {
  Console console;
  v1::JobResult result = *job.result();
  result.MergeFrom(unread);
  if (arguments.json)
    DocumentWriter(DocumentFormat::kJson, console.sink(STDOUT_FILENO)).finish(job, result);
  console.write(STDERR_FILENO, describe_recorded_stacks(job, prefix));
  write_exit_report(job, ExitReport::kAuto, prefix, console.sink(STDERR_FILENO));
  if (job.spec().detached() && !result.retry_decision().empty())
    console.write(STDERR_FILENO, message_line(prefix, result.retry_decision()));
  write_output_losses(unread, prefix, console.sink(STDERR_FILENO));
  RANKD_TRY(console.status());
  return result.exit_code();
}

Result<JobRecord> follow_to_end(const Arguments& arguments, uint64_t job) {
  ClusterClient client = RANKD_TRY(connect_for_job(arguments, job));
  JobFollower follower(client, JobId(job), report_retry);
  RANKD_TRY(follower.await_end());
  return follower.record();
}

}  // namespace

Result<int> run_jobs(const Arguments& arguments) {
  const bool is_whole = arguments.all_jobs || arguments.active_only || arguments.filter.is_set();
  std::vector<v1::JobSummary> jobs =
      RANKD_TRY(gather_jobs(arguments, arguments.active_only, is_whole ? SIZE_MAX : kRecentJobs));
  return print(list_jobs(RANKD_TRY(arguments.filter.apply(std::move(jobs), wall_ns())), wall_ns(),
                         arguments.format()));
}

Result<int> run_show(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_for_job(arguments, arguments.job));
  JobFollower follower(client, JobId(arguments.job));
  RANKD_TRY(follower.catch_up());
  if (arguments.html) {
    const Topologies topologies =
        RANKD_TRY(Topologies::fetch(std::bind_front(&ClusterClient::call, &client)));
    return print(html_report(follower.record(), follower.record().result(), std::cref(topologies)));
  }
  Console console;
  if (arguments.json) {
    DocumentWriter(DocumentFormat::kJson, console.sink(STDOUT_FILENO)).finish(follower.record());
  } else {
    write_job_view(follower.record(), console.sink(STDOUT_FILENO));
  }
  RANKD_TRY(console.status());
  return 0;
}

Result<int> run_wait(const Arguments& arguments) {
  const std::vector<uint64_t> jobs = RANKD_TRY(select_jobs(arguments, false));
  if (jobs.size() == 1)
    return report_end(RANKD_TRY(follow_to_end(arguments, jobs.front())), arguments, "rankctl");
  // A local run forgets its jobs when it ends, so start following all the jobs at once.
  const bool is_any_local = !arguments.folder && !find_local_runs().empty();
  std::vector<std::future<Result<JobRecord>>> ends;
  ends.reserve(jobs.size());
  for (const uint64_t job : jobs) {
    ends.push_back(std::async(is_any_local && ends.size() < kMostAwaitedAtOnce
                                  ? std::launch::async
                                  : std::launch::deferred,
                              follow_to_end, std::cref(arguments), job));
  }
  int code = 0;
  for (size_t at = 0; at < jobs.size(); ++at) {
    const Result<JobRecord> record = ends[at].get();
    const Result<int> own =
        record ? report_end(*record, arguments, fmt::format("rankctl: job {}", jobs[at]))
               : Failure(record.error());
    if (!own) say(own.error().message);
    code = combine_codes(v1::EXIT_POLICY_LOWEST_RANK, code, own.value_or(kExitRuntime));
  }
  return code;
}

Result<int> run_attach(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_for_job(arguments, arguments.job));
  JobFollower follower(client, JobId(arguments.job), report_retry);
  RANKD_TRY(follower.await_submission());
  if (!follower.record().spec().detached()) {
    return fail(
        "the output of job {} goes to its rankrun; only a job started with --detach keeps it",
        arguments.job);
  }
  Console console;
  const LineStyle style{.tag = arguments.tag_output ? TagStyle::kOpenMpi : TagStyle::kNone,
                        .timestamp = arguments.timestamp_output};
  LineMerger merger(
      style, output_streams_are_one_file(), [&](v1::Stream stream, std::string_view bytes) {
        console.write(stream == v1::STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO, bytes);
      });
  if (isatty(STDOUT_FILENO) != 0) merger.set_watched(v1::STREAM_STDOUT);
  if (isatty(STDERR_FILENO) != 0) merger.set_watched(v1::STREAM_STDERR);
  const Result<v1::JobResult> unread = follower.copy_output([&](const v1::Output& chunk) {
    merger.write(chunk);
    return console.status();
  });
  merger.end_all_lines();
  merger.close_line();
  if (!unread) return Failure(unread.error());
  RANKD_TRY(console.status());
  return report_end(follower.record(), arguments, "rankctl", *unread);
}

Result<int> run_signal(const Arguments& arguments) {
  const uint32_t signal = RANKD_TRY(signal_number(arguments.signal));
  wire::Request request;
  request.mutable_signal_job()->set_job(arguments.job);
  request.mutable_signal_job()->set_signal(signal);
  return send_to_job(arguments, arguments.job, std::move(request));
}

Result<int> run_cancel(const Arguments& arguments) {
  const uint32_t signal = arguments.signal.empty() ? 0 : RANKD_TRY(signal_number(arguments.signal));
  wire::Request request;
  request.mutable_cancel_job()->set_signal(signal);
  request.mutable_cancel_job()->set_force(arguments.force);
  std::vector<uint64_t> jobs = RANKD_TRY(select_jobs(arguments, true));
  // Cancel the newest first, so that a waiting job does not start on the cores of an older one that
  // was just cancelled.
  std::ranges::sort(jobs, std::greater());
  int code = 0;
  for (const uint64_t job : jobs) {
    request.mutable_cancel_job()->set_job(job);
    if (const Result<int> sent = send_to_job(arguments, job, request); !sent) {
      say(sent.error().message);
      code = kExitRuntime;
    }
  }
  return code;
}

Result<int> run_remove_output(const Arguments& arguments) {
  Arguments choice = arguments;
  // A name or a filter stands only for the jobs that have ended, and a number for any job.
  const auto is_number = [](const std::string& word) {
    return parse_number<uint64_t>(word).has_value();
  };
  if (choice.filter.states.empty() && (choice.filter.is_set() || !choice.jobs.empty()) &&
      std::ranges::none_of(choice.jobs, is_number))
    choice.filter.states = {"ended"};
  const std::vector<uint64_t> jobs = RANKD_TRY(select_jobs(choice, false));
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  int code = 0;
  for (const uint64_t job : jobs) {
    wire::Request request;
    request.mutable_remove_output()->set_job(job);
    if (const Result<wire::Reply> reply = client.call(std::move(request)); !reply) {
      const std::string& why = reply.error().message;
      say(why.contains(fmt::format("job {}", job)) ? why : fmt::format("job {}: {}", job, why));
      code = kExitRuntime;
    }
  }
  return code;
}

}  // namespace rankd
