#include "client/rankctl/job_finder.h"

#include <fmt/ranges.h>
#include <grp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "client/rankctl/console.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/users.h"
#include "lib/client/cluster_socket.h"
#include "lib/client/local_runs.h"

namespace rankd {
namespace {

// A shell may have suspended a rankrun.
constexpr int64_t kRunAnswerMs = 2000;

std::optional<std::string> find_socket(const Arguments& arguments) {
  if (arguments.standalone) return std::nullopt;
  return arguments.folder ? personal_socket(*arguments.folder)
                          : find_cluster_socket(Environment::of_this_process());
}

std::vector<LocalRun> runs_in_reach(const Arguments& arguments) {
  return arguments.folder ? std::vector<LocalRun>() : find_local_runs();
}

std::optional<v1::JobState> state_at(std::string socket, uint64_t job, int64_t limit_ms) {
  wire::Request request;
  request.mutable_get_job()->set_job(job);
  const Result<wire::Reply> reply = ClusterClient(std::move(socket), limit_ms).call(request);
  return reply ? std::optional(reply->get_job().summary().state()) : std::nullopt;
}

// A run numbers its jobs from its pid upwards, so its later jobs may have the same numbers as
// another run's.
Result<std::optional<LocalRun>> find_run_of(const Arguments& arguments, uint64_t job) {
  std::optional<LocalRun> first_job_of;
  std::vector<LocalRun> active_in;
  for (LocalRun& run : runs_in_reach(arguments)) {
    if (std::cmp_equal(run.pid, job)) first_job_of = run;
    if (std::cmp_greater_equal(run.pid, job) || (run.uid != geteuid())) continue;
    if (state_at(run.address, job, kRunAnswerMs).value_or(v1::JOB_STATE_ENDED) !=
        v1::JOB_STATE_ENDED)
      active_in.push_back(std::move(run));
  }
  if (first_job_of) return first_job_of;
  if (active_in.empty()) return std::nullopt;
  if (active_in.size() == 1) return active_in.front();
  return fail_as(ErrorKind::kConflict, "the rankruns with pids {} and {} both have a job {}",
                 active_in[0].pid, active_in[1].pid, job);
}

Result<> become_owner_of(const LocalRun& run) {
  constexpr gid_t kNoGroup = 65534;
  if (run.uid == geteuid()) return {};
  if (setgroups(0, nullptr) != 0 || setresgid(kNoGroup, kNoGroup, kNoGroup) != 0 ||
      setresuid(run.uid, run.uid, run.uid) != 0) {
    return fail_errno("cannot become user {}", run.uid);
  }
  return {};
}

Result<std::vector<v1::JobSummary>> list_cluster_jobs(const std::string& socket, bool active_only,
                                                      size_t limit) {
  ClusterClient client = RANKD_TRY(ClusterClient::connect(socket));
  std::vector<v1::JobSummary> jobs = RANKD_TRY(client.list_jobs(active_only, limit));
  if (jobs.size() == limit) {
    // A long job must not scroll out of sight behind short ones.
    const uint64_t oldest = jobs.back().job();
    for (v1::JobSummary& job : RANKD_TRY(client.list_jobs(true))) {
      if (job.job() < oldest) jobs.push_back(std::move(job));
    }
  }
  std::ranges::reverse(jobs);
  return jobs;
}

Result<std::string> find_address_of(const Arguments& arguments, uint64_t job,
                                    Privileges privileges) {
  const std::optional<std::string> socket = find_socket(arguments);
  const std::optional<v1::JobState> on_cluster =
      socket && !runs_in_reach(arguments).empty()
          ? state_at(*socket, job, ClusterClient::kDefaultDeadlineMs)
          : std::nullopt;
  if (on_cluster.value_or(v1::JOB_STATE_ENDED) == v1::JOB_STATE_ENDED) {
    if (const std::optional<LocalRun> run = RANKD_TRY(find_run_of(arguments, job))) {
      if (privileges == Privileges::kDrop) RANKD_TRY(become_owner_of(*run));
      return run->address;
    }
  }
  if (socket) return *socket;
  return fail_as(ErrorKind::kNotFound, "you run no job {} on this host{}", job,
                 arguments.standalone
                     ? ""
                     : ", which is not part of a cluster; pass --dir DIR or set RANKD_SOCKET");
}

// A sweep has no job for a moment if its next task is submitted only when the last has ended.
Result<std::vector<v1::JobSummary>> list_until_any(const auto& list) {
  constexpr int kMostLooks = 12;
  constexpr int kPauseMs = 25;
  for (int looks = 1;; ++looks) {
    Result<std::vector<v1::JobSummary>> jobs = list();
    if (!jobs || !jobs->empty() || looks == kMostLooks) return jobs;
    poll(nullptr, 0, kPauseMs);
  }
}

Result<Inspected> choose_among_own(const Arguments& arguments) {
  constexpr size_t kMostListed = 8;
  const JobFilter own{.name = arguments.inspected, .user = std::to_string(geteuid())};
  const auto list = [&]() -> Result<std::vector<v1::JobSummary>> {
    return own.apply(RANKD_TRY(gather_jobs(arguments, true)), wall_ns());
  };
  std::set<uint64_t> sweeps;
  std::vector<uint64_t> jobs;
  std::set<uint64_t> in_sweeps;
  for (const v1::JobSummary& job : RANKD_TRY(list_until_any(list))) {
    const bool is_in_task = in_sweeps.contains(job.parent());
    if (is_in_task || job.has_task()) in_sweeps.insert(job.job());
    if (is_in_task) continue;
    if (job.has_task()) sweeps.insert(job.task().sweep());
    if (!job.has_task()) jobs.push_back(job.job());
  }
  // The job that preloads a sweep's files has the sweep's number.
  std::erase_if(jobs, [&](uint64_t job) { return sweeps.contains(job); });
  if (!arguments.tasks.empty() && !sweeps.empty()) jobs.clear();
  const size_t count = sweeps.size() + jobs.size();
  if (count == 1) return Inspected{jobs.empty() ? *sweeps.begin() : jobs.front(), jobs.empty()};
  const std::string named = own.name ? fmt::format(" named \"{}\"", *own.name) : "";
  if (count == 0) return fail_as(ErrorKind::kNotFound, "you have no active job{}", named);
  std::vector<std::string> choices;
  choices.reserve(count);
  for (const uint64_t sweep : sweeps) choices.push_back(fmt::format("--sweep {}", sweep));
  for (const uint64_t job : jobs) choices.push_back(std::to_string(job));
  return fail("you have {} active jobs{}{}; give the number of one: {}{}", count,
              sweeps.empty() ? "" : " or sweeps", named,
              fmt::join(choices | std::views::take(kMostListed), ", "),
              count > kMostListed ? ", ..." : "");
}

}  // namespace

Result<ClusterClient> connect_to_cluster(const Arguments& arguments) {
  const std::optional<std::string> socket = find_socket(arguments);
  if (!socket) {
    return fail_as(ErrorKind::kNotFound,
                   "this machine is not part of a cluster; pass --dir DIR or set {}",
                   kSocketVariable);
  }
  return ClusterClient::connect(*socket);
}

Result<ClusterClient> connect_for_job(const Arguments& arguments, uint64_t job,
                                      Privileges privileges) {
  return ClusterClient::connect(RANKD_TRY(find_address_of(arguments, job, privileges)));
}

Result<std::vector<v1::JobSummary>> gather_jobs(const Arguments& arguments, bool active_only,
                                                size_t limit) {
  std::vector<v1::JobSummary> jobs;
  if (const std::optional<std::string> socket = find_socket(arguments))
    jobs = RANKD_TRY(list_cluster_jobs(*socket, active_only, limit));
  constexpr size_t kMostJobsOfARun = 2000;
  for (const LocalRun& run : runs_in_reach(arguments)) {
    Result<std::vector<v1::JobSummary>> own =
        ClusterClient(run.address, kRunAnswerMs).list_jobs(true, kMostJobsOfARun);
    if (!own) {
      // Say nothing about a run that has just ended, but mention one that is suspended.
      if (read_process_state(run.pid).value_or(ProcessState{.state = 'Z'}).state == 'T')
        say(fmt::format("the rankrun with pid {} is suspended, so its job is not listed", run.pid));
      continue;
    }
    for (v1::JobSummary& job : std::views::reverse(*own)) {
      job.set_uid(run.uid);
      job.set_user(to_valid_utf8(user_name(run.uid)));
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

Result<std::vector<uint64_t>> select_jobs(const Arguments& arguments, bool active_only) {
  if (arguments.jobs.empty() && !arguments.filter.is_set())
    return fail("give a job's number or name");
  std::vector<uint64_t> selected;
  std::set<uint64_t> seen;
  const auto add = [&](uint64_t job) {
    if (seen.insert(job).second) selected.push_back(job);
  };
  std::optional<std::vector<v1::JobSummary>> known;
  const auto add_matches = [&](JobFilter filter) -> Result<> {
    if (!known) known = RANKD_TRY(gather_jobs(arguments, active_only));
    if (!filter.user) filter.user = std::to_string(geteuid());
    const std::vector<v1::JobSummary> matches = RANKD_TRY(filter.apply(*known, wall_ns()));
    for (const v1::JobSummary& job : matches) add(job.job());
    if (!matches.empty()) return {};
    return fail_as(ErrorKind::kNotFound, "no {}job{} {}", active_only ? "active " : "",
                   arguments.filter.user ? "" : " of yours",
                   filter.name ? fmt::format("is named \"{}\"", *filter.name) : "matches");
  };
  if (arguments.jobs.empty()) RANKD_TRY(add_matches(arguments.filter));
  for (const std::string& word : arguments.jobs) {
    if (const std::optional<uint64_t> number = parse_number<uint64_t>(word)) {
      if (arguments.filter.is_set())
        return fail("a filter goes with a name, and not with job {}", word);
      add(*number);
      continue;
    }
    JobFilter named = arguments.filter;
    named.name = word;
    RANKD_TRY(add_matches(std::move(named)));
  }
  return selected;
}

Result<std::vector<v1::JobSummary>> list_active_jobs(const std::string& address, uint64_t sweep) {
  ClusterClient client(address);
  v1::ListJobsRequest filter;
  filter.set_active_only(true);
  filter.set_sweep(sweep);
  return list_until_any([&] {
    Result<std::vector<v1::JobSummary>> jobs = fetch_jobs(client.caller(), filter);
    // A local run that has ended during the call is then reported as gone.
    if (jobs || !address.starts_with('\0')) return jobs;
    const Result<ClusterClient> again = ClusterClient::connect(address);
    return again ? jobs : Failure(again.error());
  });
}

Result<Inspected> find_inspected(const Arguments& arguments) {
  const std::optional<uint64_t> number = parse_number<uint64_t>(arguments.inspected.value_or(""));
  Inspected found;
  if (arguments.filter.sweep) {
    found = {*arguments.filter.sweep, true};
  } else if (number) {
    found = {*number, !arguments.tasks.empty()};
  } else {
    found = RANKD_TRY(choose_among_own(arguments));
  }
  if (!found.is_sweep && !arguments.tasks.empty())
    return fail("--task chooses among a sweep's tasks, and job {} is no sweep", found.number);
  found.address = RANKD_TRY(find_address_of(arguments, found.number, Privileges::kDrop));
  if (number && !found.is_sweep && found.address.starts_with('\0')) {
    found.is_sweep = std::ranges::any_of(
        RANKD_TRY(list_active_jobs(found.address, 0)),
        [&](const v1::JobSummary& job) { return job.task().sweep() == found.number; });
  }
  return found;
}

}  // namespace rankd
