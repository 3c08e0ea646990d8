#include "lib/launch/personal/tethered_jobs.h"

#include <algorithm>
#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/job/exit_status.h"
#include "lib/node/supervise/job_folder.h"

namespace rankd {
namespace {

constexpr int64_t kCallLimitMs = 1'000;
constexpr int64_t kControllerLimitMs = 2'000;
constexpr std::chrono::milliseconds kCancelRetryGap(100);

// The children of the job's shepherd. Each leads a rank's process group.
std::vector<pid_t> find_ranks(const wire::JobFile& job) {
  std::vector<pid_t> ranks = list_processes();
  std::erase_if(ranks, [&](pid_t pid) {
    return read_process_state(pid).value_or(ProcessState()).parent != job.pid();
  });
  return ranks;
}

}  // namespace

TetheredJobs::TetheredJobs(Loop& loop, const std::string& state_folder, std::string socket)
    : jobs_folder_(state_folder + "/jobs/"),
      client_(std::move(socket), kCallLimitMs),
      retry_timer_(loop, [this] { ask_controller(); }) {}

std::vector<wire::JobFile> TetheredJobs::list() const {
  std::vector<wire::JobFile> found;
  for (const std::string& name : list_directory(jobs_folder_)) {
    if (auto job = JobFolder(jobs_folder_ + name).read_job()) found.push_back(*std::move(job));
  }
  return found;
}

std::chrono::milliseconds TetheredJobs::cancel() {
  controller_deadline_ = Deadline(kControllerLimitMs);
  retry_timer_.start({});
  uint64_t longest_grace_ms = 0;
  for (const wire::JobFile& job : list())
    longest_grace_ms = std::max(longest_grace_ms, grace_ms(job.launch().spec().ending()));
  return std::chrono::milliseconds(longest_grace_ms);
}

// The request is repeated, since rankd may be restarting, and new jobs may still arrive.
void TetheredJobs::ask_controller() {
  const std::vector<wire::JobFile> jobs = list();
  for (const wire::JobFile& job : jobs) {
    const uint64_t id = job.launch().job();
    wire::Request request;
    request.mutable_cancel_job()->set_job(id);
    if (!cancelled_.contains(id) && client_.call(request)) cancelled_.insert(id);
  }
  if (!cancelled_.empty() || controller_deadline_.remaining_ms() > 0) {
    retry_timer_.start(kCancelRetryGap);
    return;
  }
  // The controller has gone, as it does when Slurm ends a batch script's processes.
  has_signalled_ranks_ = true;
  for (const wire::JobFile& job : jobs) {
    for (const pid_t rank : find_ranks(job)) kill(-rank, SIGTERM);
  }
}

// With no controller, nothing acknowledges a job's end and removes its folder.
bool TetheredJobs::have_ended() const {
  return std::ranges::all_of(list(), [this](const wire::JobFile& job) {
    return has_signalled_ranks_ && find_ranks(job).empty();
  });
}

void TetheredJobs::discard() {
  retry_timer_.stop();
  for (const wire::JobFile& job : list()) remove_tree(job.launch().scratch());
}

}  // namespace rankd
