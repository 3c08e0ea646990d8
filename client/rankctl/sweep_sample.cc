#include "client/rankctl/sweep_sample.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <ranges>
#include <thread>

#include "client/rankctl/job_finder.h"
#include "lib/base/core/text.h"

namespace rankd {
namespace {

// Each open request has a connection of its own. The controller takes 64 samples of one user's jobs
// at once. rankd allows a user 1,024 connections, and the sweep's next task must still get one.
constexpr size_t kMostSamplers = 48;
constexpr size_t kFewestSamplers = 16;
constexpr size_t kConnectionsWithTasks = 1016;
// These apply while another rankctl has the user's share of samples.
constexpr int kBusyPauseMs = 100;
constexpr int kMostBusyTries = 100;

// Adds the running jobs that `tasks` have started, as by mpirun, each with its task.
Result<> add_inner_jobs(const SweepQuery& query, uid_t owner, std::vector<v1::JobSummary>& tasks) {
  // The jobs inside a local run's ranks are local runs themselves, and descend from those ranks.
  if (query.address.starts_with('\0')) return {};
  v1::ListJobsRequest filter;
  filter.set_user(std::to_string(owner));
  filter.add_states(v1::JOB_STATE_RUNNING);
  filter.add_states(v1::JOB_STATE_STOPPING);
  ClusterClient client(query.address);
  std::vector<v1::JobSummary> newest_first = RANKD_TRY(fetch_jobs(client.caller(), filter));
  std::map<uint64_t, v1::Task> task_of;
  for (const v1::JobSummary& job : tasks) task_of[job.job()] = job.task();
  for (v1::JobSummary& job : std::views::reverse(newest_first)) {
    if (!task_of.contains(job.parent()) || task_of.contains(job.job())) continue;
    *job.mutable_task() = task_of[job.job()] = task_of.at(job.parent());
    tasks.push_back(std::move(job));
  }
  return {};
}

// Any user may give a task any sweep's number, so a sweep is the tasks of one user: the caller, or
// else the owner of the oldest.
Result<std::vector<v1::JobSummary>> list_tasks(const SweepQuery& query) {
  std::vector<v1::JobSummary> jobs = RANKD_TRY(list_active_jobs(query.address, query.sweep));
  // An earlier release's controller ignores the filter.
  std::erase_if(jobs, [&](const v1::JobSummary& job) { return job.task().sweep() != query.sweep; });
  if (jobs.empty())
    return fail_as(ErrorKind::kNotFound, "sweep {} has no active task", query.sweep);
  const uid_t owner =
      std::ranges::count(jobs, geteuid(), &v1::JobSummary::uid) > 0 ? geteuid() : jobs.back().uid();
  std::erase_if(jobs, [&](const v1::JobSummary& job) { return job.uid() != owner; });
  RANKD_TRY(add_inner_jobs(query, owner, jobs));
  std::ranges::sort(
      jobs, {}, [](const v1::JobSummary& job) { return std::pair(job.task().index(), job.job()); });
  return jobs;
}

RankSet ranks_wanted(const SweepQuery& query, const v1::JobSummary& job) {
  RankSet all;
  if (job.size() > 0) all.insert(Rank(0), Rank(job.size() - 1));
  return query.ranks ? all & *query.ranks : all;
}

Result<wire::Reply> sample_job(ClusterClient& client, const SweepQuery& query,
                               const v1::JobSummary& job) {
  wire::Request request = query.request;
  const auto address = [&](auto* asked) {
    asked->set_job(job.job());
    asked->set_ranks(ranks_wanted(query, job).to_string());
  };
  if (request.has_sample_stacks()) address(request.mutable_sample_stacks());
  if (request.has_sample_usage()) address(request.mutable_sample_usage());
  for (int tries = 1;; ++tries) {
    Result<wire::Reply> reply = client.call(request);
    if (reply || reply.error().kind != ErrorKind::kBusy || tries == kMostBusyTries) return reply;
    poll(nullptr, 0, kBusyPauseMs);
  }
}

// Fills in the samples' replies. Returns each sample's error, if it has one.
std::vector<std::optional<Error>> take_samples(const SweepQuery& query, size_t active_jobs,
                                               std::vector<TaskSample>& samples) {
  std::vector<std::optional<Error>> errors(samples.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    ClusterClient client(query.address);
    for (size_t at = next++; at < samples.size(); at = next++) {
      Result<wire::Reply> reply = sample_job(client, query, samples[at].job);
      if (reply) {
        samples[at].reply = *std::move(reply);
        continue;
      }
      errors[at] = reply.error();
      // The other requests would each wait for a silent daemon as well.
      if (reply.error().kind == ErrorKind::kUnavailable) next = samples.size();
    }
  };
  const size_t room = kConnectionsWithTasks - std::min(active_jobs, kConnectionsWithTasks);
  std::vector<std::jthread> samplers(
      std::min(samples.size(), std::clamp(room, kFewestSamplers, kMostSamplers)));
  for (std::jthread& sampler : samplers) sampler = std::jthread(work);
  samplers.clear();
  return errors;
}

bool has_ended_meanwhile(const wire::Reply& reply) {
  const v1::Stacks& stacks = reply.sample_stacks().stacks();
  const auto has_ended = [](const v1::Unsampled& left) { return left.reason() == "it has ended"; };
  return stacks.stacks().empty() && reply.sample_usage().ranks().empty() &&
         std::ranges::all_of(stacks.unsampled(), has_ended) &&
         std::ranges::all_of(reply.sample_usage().unsampled(), has_ended);
}

}  // namespace

Result<std::vector<TaskSample>> sample_sweep(const SweepQuery& query) {
  const std::vector<v1::JobSummary> jobs = RANKD_TRY(list_tasks(query));
  std::vector<TaskSample> samples;
  for (size_t at = 0; at < jobs.size(); ++at) {
    TaskSample sample{jobs[at], at > 0 && jobs[at - 1].task().index() == jobs[at].task().index()};
    if (query.tasks && !query.tasks->contains(TaskNumber(sample.task()))) continue;
    if (!ranks_wanted(query, sample.job).empty()) samples.push_back(std::move(sample));
  }
  for (const std::optional<Error>& error : take_samples(query, jobs.size(), samples)) {
    if (!error || error->kind == ErrorKind::kConflict || error->kind == ErrorKind::kNotFound)
      continue;
    // A local run closes its connections when its last task has ended.
    const Result<std::vector<v1::JobSummary>> left = list_tasks(query);
    if (left || left.error().kind != ErrorKind::kNotFound) return Failure(*error);
    break;
  }
  std::erase_if(samples, [](const TaskSample& one) { return has_ended_meanwhile(one.reply); });
  return samples;
}

}  // namespace rankd
