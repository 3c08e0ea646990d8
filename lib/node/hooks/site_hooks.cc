#include "lib/node/hooks/site_hooks.h"

#include <unistd.h>

#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/job/layout.h"

namespace rankd {
namespace {

wire::HookRecord describe_for_hooks(const wire::Launch& launch) {
  v1::Plan plan;
  *plan.mutable_bindings() = launch.bindings();
  const Resources taken = footprint_of(plan, launch.node_plan());
  wire::HookRecord record;
  record.set_job(launch.job());
  record.add_variables(fmt::format("RANKD_JOB={}", launch.job()));
  record.add_variables("RANKD_USER=" + launch.owner().name());
  record.add_variables(fmt::format("RANKD_UID={}", launch.owner().uid()));
  record.add_variables(fmt::format("RANKD_GID={}", launch.owner().gid()));
  record.add_variables("RANKD_CPUS=" + taken.cpus.to_string());
  record.add_variables("RANKD_GPUS=" + taken.gpus.to_string());
  return record;
}

void kill_earlier_hook(const wire::HookRecord& record) {
  if (record.pid() > 1 && record.boot_id() == boot_id() &&
      Pidfd::open(record.pid(), record.start_ticks())) {
    kill(-record.pid(), SIGKILL);
  }
}

}  // namespace

SiteHooks::SiteHooks(Loop& loop, const NodeConfig& config,
                     std::function<void(const std::string&)> on_fault)
    : loop_(loop),
      config_(config),
      folder_(config.state_dir + "/hooks"),
      on_fault_(std::move(on_fault)),
      start_timer_(loop, [this] { start_prologs(); }),
      health_timer_(loop, [this] { check_health(); }) {}

std::string SiteHooks::path_of(JobId job) const { return fmt::format("{}/{}", folder_, job.value); }

std::vector<std::string> SiteHooks::variables_for(std::string_view hook) const {
  return {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
          fmt::format("RANKD_HOOK={}", hook), "RANKD_HOST=" + config_.name};
}

Result<> SiteHooks::start(const std::set<JobId>& adopted, Task on_checked) {
  on_checked_ = std::move(on_checked);
  if (runs_for_jobs()) RANKD_TRY(make_directories(folder_, 0700));
  for (const std::string& name : list_directory(folder_)) {
    const std::string path = folder_ + "/" + name;
    wire::HookRecord record;
    if (!runs_for_jobs() || !record.ParseFromString(read_file(path).value_or("")) ||
        path != path_of(JobId(record.job()))) {
      unlink(path.c_str());
      continue;
    }
    kill_earlier_hook(record);
    const JobId job(record.job());
    jobs_[job].record = std::move(record);
    if (adopted.contains(job)) continue;
    ++overdue_epilogs_;
    loop_.post([this, job] {
      run_epilog(job, [this] {
        --overdue_epilogs_;
        start_timer_.start({});
      });
    });
  }
  if (checks_health()) check_health();
  return {};
}

void SiteHooks::reconfigure() {
  // After a failure, the next job says that its file cannot be written.
  if (runs_for_jobs()) std::ignore = make_directories(folder_, 0700);
  if (!is_checking_) health_timer_.start({});
}

void SiteHooks::before(const wire::Launch& launch, std::function<void(Result<>)> on_done) {
  waiting_prologs_[JobId(launch.job())] = {describe_for_hooks(launch), std::move(on_done)};
  start_timer_.start({});
}

void SiteHooks::start_prologs() {
  while (overdue_epilogs_ == 0 && !waiting_prologs_.empty()) {
    const auto entry = waiting_prologs_.extract(waiting_prologs_.begin());
    const JobId job = entry.key();
    auto& [record, on_done] = entry.mapped();
    if (const Result<> noted = replace_file(path_of(job), record.SerializeAsString()); !noted) {
      on_done(noted);
      continue;
    }
    jobs_[job].record = std::move(record);
    run(job, "prolog", config_.prolog, std::move(on_done));
  }
}

void SiteHooks::after(JobId job, Task on_done) {
  const bool has_begun = waiting_prologs_.erase(job) == 0 && jobs_.contains(job);
  if (has_begun) jobs_.at(job).process.reset();
  loop_.post([this, job, has_begun, on_done = std::move(on_done)]() mutable {
    if (has_begun) {
      run_epilog(job, std::move(on_done));
    } else {
      on_done();
    }
  });
}

void SiteHooks::run_epilog(JobId job, Task on_done) {
  const auto done = std::make_shared<Task>(std::move(on_done));
  run(job, "epilog", config_.epilog, [this, job, done](const Result<>& /*result*/) {
    unlink(path_of(job).c_str());
    jobs_.erase(job);
    (*done)();
  });
}

void SiteHooks::run(JobId id, const char* name, const HookConfig& hook,
                    std::function<void(Result<>)> on_end) {
  if (hook.path.empty()) {
    on_end({});
    return;
  }
  Job& job = jobs_.at(id);
  std::vector<std::string> variables = variables_for(name);
  variables.insert(variables.end(), job.record.variables().begin(), job.record.variables().end());
  job.process = std::make_unique<HookProcess>(
      loop_, hook, std::move(variables),
      [this, id, name, on_end = std::move(on_end)](Result<> result) {
        if (!result) {
          result.error().message.insert(0, fmt::format("the {} of job {} ", name, id.value));
          on_fault_(result.error().message);
        }
        on_end(std::move(result));
      });
  const pid_t pid = job.process->pid();
  job.record.set_pid(pid);
  job.record.set_boot_id(boot_id());
  job.record.set_start_ticks(read_process_state(pid).value_or(ProcessState()).start_ticks);
  // Without this, a later daemon would only fail to kill the hook.
  std::ignore = replace_file(path_of(id), job.record.SerializeAsString());
}

void SiteHooks::check_health() {
  if (config_.health_check.path.empty()) return;
  is_checking_ = true;
  health_check_.emplace(
      loop_, config_.health_check, variables_for("health_check"), [this](const Result<>& result) {
        is_checking_ = false;
        if (!result) on_fault_("the health check " + result.error().message);
        if (on_checked_) std::exchange(on_checked_, nullptr)();
        health_timer_.start(std::chrono::milliseconds(config_.health_check_interval_ms));
      });
}

}  // namespace rankd
