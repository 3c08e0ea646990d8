#include "client/rankctl/commands.h"

#include <unistd.h>

#include <algorithm>

#include "client/rankctl/listings.h"
#include "lib/base/text.h"
#include "lib/cluster/cluster_socket.h"
#include "lib/cluster/job_follower.h"
#include "lib/formats/shell_words.h"
#include "lib/job/exit_status.h"
#include "lib/os/files.h"
#include "lib/os/signals.h"
#include "lib/os/surroundings.h"
#include "lib/personal/job_cluster.h"
#include "lib/report/document.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "lib/report/wording.h"
#include "lib/sets/host_list.h"
#include "lib/starter/signal_relay.h"

namespace rankd {
namespace {

constexpr size_t kRecentJobs = 100;

// Writes to the standard streams, and keeps the first failure for the command's result.
class Console {
 public:
  void write(int fd, std::string_view text) {
    if (status_ && !write_all(fd, text)) status_ = fail_errno("cannot write the output");
  }
  TextSink sink(int fd) {
    return [this, fd](std::string_view text) { write(fd, text); };
  }
  const Result<>& status() const { return status_; }

 private:
  Result<> status_;
};

Result<int> print(std::string_view text) {
  Console console;
  console.write(STDOUT_FILENO, text);
  RANKD_TRY(console.status());
  return 0;
}

void say(const std::string& message) { write_all(STDERR_FILENO, message_line("rankctl", message)); }

ListingFormat format_of(const Arguments& arguments) {
  return arguments.json ? ListingFormat::kJson : ListingFormat::kTable;
}

Result<std::string> required_folder(const Arguments& arguments, std::string_view command) {
  if (!arguments.folder) return fail("{} needs --dir DIR", command);
  return *arguments.folder;
}

Result<ClusterClient> connect(const Arguments& arguments) {
  const std::optional<std::string> socket =
      arguments.folder ? personal_socket(*arguments.folder)
                       : find_cluster_socket(Environment::of_this_process());
  if (!socket) {
    return fail_as(ErrorKind::kNotFound,
                   "this machine is not part of a cluster; pass --dir DIR or set {}",
                   kSocketVariable);
  }
  return ClusterClient::connect(*socket);
}

Result<int> send_request(const Arguments& arguments, wire::Request request) {
  RANKD_TRY(RANKD_TRY(connect(arguments)).call(std::move(request)));
  return 0;
}

Result<uint32_t> signal_number(const std::string& text) {
  const std::optional<int> number = parse_signal(text);
  if (!number) return fail("\"{}\" is not a signal; use a name such as USR1, or a number", text);
  return static_cast<uint32_t>(*number);
}

// `unread` has the output that `attach` could not read.
Result<int> report_end(const JobRecord& job, const Arguments& arguments,
                       const v1::JobResult& unread = {}) {
  Console console;
  v1::JobResult result = *job.result();
  result.MergeFrom(unread);
  if (arguments.json)
    DocumentWriter(DocumentFormat::kJson, console.sink(STDOUT_FILENO)).finish(job, result);
  write_exit_report(job, ExitReport::kAuto, "rankctl", console.sink(STDERR_FILENO));
  write_output_losses(unread, "rankctl", console.sink(STDERR_FILENO));
  RANKD_TRY(console.status());
  return result.exit_code();
}

Result<int> set_drained(const Arguments& arguments, bool drained) {
  wire::Request request;
  request.mutable_drain_nodes()->set_hosts(to_valid_utf8(arguments.hosts));
  request.mutable_drain_nodes()->set_reason(to_valid_utf8(arguments.reason));
  request.mutable_drain_nodes()->set_resume(!drained);
  return send_request(arguments, std::move(request));
}

Result<std::vector<CertificateSubject>> subjects_of(const CertificateOrder& order) {
  std::vector<CertificateSubject> subjects;
  if (!order.controller.empty()) {
    subjects.push_back({CertificateRole::kController, order.controller.front(), order.controller});
  }
  for (const auto& [role, list] :
       {std::pair{CertificateRole::kNode, order.nodes},
        std::pair{CertificateRole::kLogin, order.logins},
        std::pair{CertificateRole::kResourceManager, order.resource_manager}}) {
    if (list.empty()) continue;
    for (std::string& name : RANKD_TRY(expand_host_list(list))) {
      subjects.push_back({role, std::move(name)});
    }
  }
  return subjects;
}

}  // namespace

Result<int> run_up(const Arguments& arguments) {
  ClusterShape shape = arguments.shape;
  if (arguments.rsh) {
    shape.rsh = RANKD_TRY(within("--rsh", split_command(*arguments.rsh)));
    if (shape.rsh.empty()) return fail("--rsh: the command is empty");
  }
  const ClusterUp up = RANKD_TRY(bring_up(RANKD_TRY(required_folder(arguments, "up")), shape, say));
  say(up.summary + ". To use the cluster:");
  return print(fmt::format("export RANKD_SOCKET={}\n", quote_words({up.socket})));
}

Result<int> run_down(const Arguments& arguments) {
  RANKD_TRY(bring_down(RANKD_TRY(required_folder(arguments, "down")), say));
  return 0;
}

Result<int> run_serve_job(const Arguments& arguments) {
  return serve_job(arguments.shape, arguments.verbose) ? 0 : kExitRuntime;
}

Result<int> run_relay(const Arguments& arguments) {
  RANKD_TRY(arguments.in_step ? relay_signals() : start_relay_step());
  return 0;
}

Result<int> run_tether(const Arguments& arguments) {
  RANKD_TRY(hold_tether(arguments.tether));
  return 0;
}

Result<int> run_nodes(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect(arguments));
  return print(list_nodes(RANKD_TRY(client.list_nodes()), format_of(arguments)));
}

Result<int> run_jobs(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect(arguments));
  const size_t limit = arguments.all_jobs || arguments.active_only ? SIZE_MAX : kRecentJobs;
  std::vector<v1::JobSummary> jobs = RANKD_TRY(client.list_jobs(arguments.active_only, limit));
  if (jobs.size() == limit) {
    // A long job must not scroll out of sight behind short ones.
    const uint64_t oldest = jobs.back().job();
    for (v1::JobSummary& job : RANKD_TRY(client.list_jobs(true))) {
      if (job.job() < oldest) jobs.push_back(std::move(job));
    }
  }
  std::ranges::reverse(jobs);
  return print(list_jobs(jobs, wall_ns(), format_of(arguments)));
}

Result<int> run_show(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect(arguments));
  JobFollower follower(client, JobId(arguments.job));
  RANKD_TRY(follower.catch_up());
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
  ClusterClient client = RANKD_TRY(connect(arguments));
  JobFollower follower(client, JobId(arguments.job));
  RANKD_TRY(follower.await_end());
  return report_end(follower.record(), arguments);
}

Result<int> run_attach(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect(arguments));
  JobFollower follower(client, JobId(arguments.job));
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
  return report_end(follower.record(), arguments, *unread);
}

Result<int> run_signal(const Arguments& arguments) {
  const uint32_t signal = RANKD_TRY(signal_number(arguments.signal));
  wire::Request request;
  request.mutable_signal_job()->set_job(arguments.job);
  request.mutable_signal_job()->set_signal(signal);
  return send_request(arguments, std::move(request));
}

Result<int> run_cancel(const Arguments& arguments) {
  const uint32_t signal = arguments.signal.empty() ? 0 : RANKD_TRY(signal_number(arguments.signal));
  wire::Request request;
  request.mutable_cancel_job()->set_job(arguments.job);
  request.mutable_cancel_job()->set_signal(signal);
  request.mutable_cancel_job()->set_force(arguments.force);
  return send_request(arguments, std::move(request));
}

Result<int> run_drain(const Arguments& arguments) { return set_drained(arguments, true); }

Result<int> run_resume(const Arguments& arguments) { return set_drained(arguments, false); }

Result<int> run_forget(const Arguments& arguments) {
  wire::Request request;
  request.mutable_forget_nodes()->set_hosts(to_valid_utf8(arguments.hosts));
  return send_request(arguments, std::move(request));
}

Result<int> run_certs(const Arguments& arguments) {
  const CertificateOrder& order = arguments.certificates;
  const std::string path = RANKD_TRY(required_folder(arguments, "certs"));
  const std::vector<CertificateSubject> subjects = RANKD_TRY(subjects_of(order));
  if (order.renew && subjects.empty()) return fail("--renew needs the names to renew");
  const CertificateFolder folder = RANKD_TRY(CertificateFolder::open(path));
  using enum CertificateFolder::IfPresent;
  for (const CertificateSubject& subject : subjects) {
    RANKD_TRY(folder.issue(subject, order.days, order.renew ? kRenew : kKeep));
  }
  return print(list_certificates(RANKD_TRY(folder.list()), format_of(arguments)));
}

}  // namespace rankd
