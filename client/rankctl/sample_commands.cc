// `stacks` and `top`.
#include <poll.h>

#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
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

}  // namespace

Result<int> run_stacks(const Arguments& arguments) {
  wire::Request request;
  v1::SampleStacksRequest& asked = *request.mutable_sample_stacks();
  asked.set_job(arguments.job);
  asked.set_ranks(ranks_asked(arguments));
  asked.set_all_threads(arguments.all_threads);
  asked.set_all_frames(arguments.all_frames);
  const wire::Reply reply =
      RANKD_TRY(RANKD_TRY(connect_for_job(arguments, arguments.job)).call(request));
  const v1::Stacks& stacks = reply.sample_stacks().stacks();
  if (!arguments.json) return print(describe_stacks(stacks));
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  json->text("job", std::to_string(arguments.job));
  add_stacks(*json, stacks);
  json->end();
  json->flush();
  return print(text);
}

Result<int> run_top(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_for_job(arguments, arguments.job));
  wire::Request request;
  request.mutable_sample_usage()->set_job(arguments.job);
  request.mutable_sample_usage()->set_ranks(ranks_asked(arguments));
  Result<wire::Reply> reply = RANKD_TRY(client.call(request));
  if (arguments.json) return print(usage_as_json(arguments.job, reply->sample_usage()));
  if (isatty(STDOUT_FILENO) == 0) {
    return print(describe_usage(reply->sample_usage(),
                                arguments.ranks.empty() ? kMostRowsPrinted : SIZE_MAX));
  }
  for (; reply; reply = client.call(request)) {
    RANKD_TRY(print(fmt::format(
        "{}Job {}; Ctrl-C leaves it running\n{}", kClearScreen, arguments.job,
        describe_usage(reply->sample_usage(), std::max(window_of(STDOUT_FILENO).rows - 2, 1)))));
    poll(nullptr, 0, kRefreshPauseMs);
  }
  // The job has ended, perhaps with its rankrun.
  const ErrorKind kind = reply.error().kind;
  if (kind != ErrorKind::kConflict && kind != ErrorKind::kNotFound) return Failure(reply.error());
  say(reply.error().message);
  return 0;
}

}  // namespace rankd
