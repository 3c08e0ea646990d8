// `stacks` and `top`.
#include <poll.h>

#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "client/rankctl/sweep_stacks.h"
#include "client/rankctl/usage_view.h"
#include "lib/base/os/terminal.h"
#include "lib/report/document.h"
#include "lib/report/markup.h"
#include "lib/report/stack_text.h"

namespace rankd {
namespace {

// The limit on rows when the output is not a terminal.
constexpr size_t kMostRowsPrinted = 130;
constexpr int kRefreshPauseMs = 1000;
constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";

std::string ranks_asked(const Arguments& arguments) {
  return arguments.ranks == "all" ? "" : to_valid_utf8(arguments.ranks);
}

Result<SweepQuery> make_sweep_query(const Arguments& arguments, const Inspected& sweep,
                                    wire::Request request) {
  SweepQuery query{.address = sweep.address, .sweep = sweep.number, .request = std::move(request)};
  if (const std::string ranks = ranks_asked(arguments); !ranks.empty())
    query.ranks = RANKD_TRY(within("--rank", RankSet::parse(ranks)));
  if (!arguments.tasks.empty() && arguments.tasks != "all")
    query.tasks = RANKD_TRY(within("--task", TaskSet::parse(arguments.tasks)));
  return query;
}

void tell_if_none_runs(const SweepQuery& query, std::span<const TaskSample> samples) {
  if (!samples.empty()) return;
  say(fmt::format("no {}task of sweep {} is running", query.tasks || query.ranks ? "such " : "",
                  query.sweep));
}

size_t rows_to_print(const Arguments& arguments) {
  return arguments.ranks.empty() && arguments.tasks.empty() ? kMostRowsPrinted : SIZE_MAX;
}

// Draws screen after screen, until the job or the sweep has ended. `describe` takes a new sample,
// and fits it into so many rows.
Result<int> refresh_until_end(std::string_view subject,
                              const std::function<Result<std::string>(size_t)>& describe) {
  for (bool is_first = true;; is_first = false) {
    const Result<std::string> text = describe(std::max(window_of(STDOUT_FILENO).rows - 2, 1));
    if (!text) {
      // The job has ended, perhaps with its rankrun.
      const ErrorKind kind = text.error().kind;
      if (is_first || (kind != ErrorKind::kConflict && kind != ErrorKind::kNotFound))
        return Failure(text.error());
      say(text.error().message);
      return 0;
    }
    RANKD_TRY(
        print(fmt::format("{}{}; Ctrl-C leaves it running\n{}", kClearScreen, subject, *text)));
    poll(nullptr, 0, kRefreshPauseMs);
  }
}

Result<int> show_sweep_stacks(const Arguments& arguments, const SweepQuery& query) {
  const std::vector<TaskSample> samples = RANKD_TRY(sample_sweep(query));
  tell_if_none_runs(query, samples);
  const SweepRanks ranks(samples);
  return print(arguments.json ? sweep_stacks_as_json(query.sweep, ranks)
                              : describe_sweep_stacks(ranks));
}

Result<int> show_sweep_usage(const Arguments& arguments, const SweepQuery& query) {
  if (!arguments.json && isatty(STDOUT_FILENO) != 0) {
    return refresh_until_end(fmt::format("Sweep {}", query.sweep),
                             [&](size_t rows) -> Result<std::string> {
                               const auto samples = RANKD_TRY(sample_sweep(query));
                               return describe_sweep_usage(SweepRanks(samples), rows);
                             });
  }
  const std::vector<TaskSample> samples = RANKD_TRY(sample_sweep(query));
  tell_if_none_runs(query, samples);
  const SweepRanks ranks(samples);
  return print(arguments.json ? sweep_usage_as_json(query.sweep, ranks)
                              : describe_sweep_usage(ranks, rows_to_print(arguments)));
}

}  // namespace

Result<int> run_stacks(const Arguments& arguments) {
  const Inspected target = RANKD_TRY(find_inspected(arguments));
  wire::Request request;
  v1::SampleStacksRequest& asked = *request.mutable_sample_stacks();
  asked.set_all_threads(arguments.all_threads);
  asked.set_all_frames(arguments.all_frames);
  if (target.is_sweep)
    return show_sweep_stacks(arguments, RANKD_TRY(make_sweep_query(arguments, target, request)));
  asked.set_job(target.number);
  asked.set_ranks(ranks_asked(arguments));
  const wire::Reply reply = RANKD_TRY(ClusterClient(target.address).call(request));
  const v1::Stacks& stacks = reply.sample_stacks().stacks();
  if (!arguments.json) return print(describe_stacks(stacks));
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  json->text("job", std::to_string(target.number));
  add_stacks(*json, stacks);
  json->end();
  json->flush();
  return print(text);
}

Result<int> run_top(const Arguments& arguments) {
  const Inspected target = RANKD_TRY(find_inspected(arguments));
  wire::Request request;
  v1::SampleUsageRequest& asked = *request.mutable_sample_usage();
  if (target.is_sweep)
    return show_sweep_usage(arguments, RANKD_TRY(make_sweep_query(arguments, target, request)));
  asked.set_job(target.number);
  asked.set_ranks(ranks_asked(arguments));
  ClusterClient client(target.address);
  if (arguments.json)
    return print(usage_as_json(target.number, RANKD_TRY(client.call(request)).sample_usage()));
  const auto describe = [&](size_t rows) -> Result<std::string> {
    const wire::Reply reply = RANKD_TRY(client.call(request));
    return describe_usage(reply.sample_usage(), rows);
  };
  if (isatty(STDOUT_FILENO) == 0) return print(RANKD_TRY(describe(rows_to_print(arguments))));
  return refresh_until_end(fmt::format("Job {}", target.number), describe);
}

}  // namespace rankd
