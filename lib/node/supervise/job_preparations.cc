#include "lib/node/supervise/job_preparations.h"

#include <algorithm>

#include "lib/base/loop/worker.h"
#include "lib/model/job/claims.h"
#include "lib/node/supervise/start_faults.h"

namespace rankd {
namespace {

// A PAM module may wait for a directory server that does not answer.
constexpr std::chrono::seconds kReadinessLimit(60);

// The holder of a job's claims while its preparation is undone, when the job itself may claim anew.
JobId stand_in_for(uint64_t serial) { return JobId(UINT64_MAX - serial); }

}  // namespace

Result<> confine_job(Confinement* confinement, const ShepherdProcess& shepherd,
                     const wire::Launch& launch) {
  if (confinement != nullptr) return confinement->confine(shepherd.job().cgroup(), launch);
  if (launch.spec().memory_limit_bytes() != 0) return cannot_limit_memory();
  return {};
}

void JobPreparations::resume() {
  is_held_ = false;
  start_waiting();
}

bool JobPreparations::has_shepherds() const {
  const auto has_one = [](const auto& item) { return item.second.shepherd != nullptr; };
  return std::ranges::any_of(entries_, has_one) || std::ranges::any_of(undoing_, has_one);
}

void JobPreparations::begin(const wire::Launch& launch, std::function<void(Result<>)> on_done) {
  const JobId job(launch.job());
  undo(job);
  Entry& entry = entries_[job];
  entry.serial = ++last_serial_;
  entry.launch = launch;
  entry.held = read_held_resources(launch.node_plan()).value_or(Resources());
  entry.on_done = std::move(on_done);
  if (!must_wait(job, entry)) start(job);
}

bool JobPreparations::must_wait(JobId job, const Entry& entry) const {
  return is_held_ || std::ranges::any_of(undoing_, [&](const auto& item) {
           const Resources& theirs = item.second.held;
           return item.first == job || theirs.cpus.intersects(entry.held.cpus) ||
                  theirs.gpus.intersects(entry.held.gpus);
         });
}

void JobPreparations::start_waiting() {
  for (const auto& [job, entry] : entries_) {
    if (entry.stage == Stage::kWaiting && !must_wait(job, entry)) start(job);
  }
}

void JobPreparations::start(JobId job) {
  Entry& entry = entries_.at(job);
  entry.stage = Stage::kWorking;
  if (const Result<> allowed = parts_.may_take_jobs(); !allowed) {
    conclude(job, refuse_job(allowed.error().message));
  } else if (parts_.hooks == nullptr) {
    handle_prolog(job, {});
  } else {
    entry.has_hooks = true;
    parts_.hooks->before(entry.launch, std::bind_front(&JobPreparations::handle_prolog, this, job));
  }
}

// The disks are looked at after the prolog, which may have made room. A prolog that has failed has
// drained the node itself, but a full disk also keeps it from being run.
void JobPreparations::handle_prolog(JobId job, const Result<>& result) {
  Readiness readiness = parts_.check_disks(entries_.at(job).launch);
  if (!result && (readiness || !readiness.error().is_nodes_fault))
    readiness = refuse_job(result.error().message);
  if (readiness) readiness = start_shepherd(job);
  if (!readiness) conclude(job, std::move(readiness));
}

Readiness JobPreparations::start_shepherd(JobId job) {
  Entry& entry = entries_.at(job);
  auto shepherd = parts_.obtain_shepherd(entry.launch);
  if (!shepherd) return judge_failure(shepherd.error());
  entry.shepherd = *std::move(shepherd);
  entry.shepherd->listen({.on_gone = [this, job](const std::string& how) {
    entries_.at(job).end = how;
    conclude(job, refuse_job(how));
  }});
  if (!entry.shepherd->awaits_handshake()) {
    handle_readiness(job, {});
    return {};
  }
  entry.limit.emplace(parts_.loop, [this, job] {
    conclude(job, refuse_job(fmt::format("its shepherd was not ready within {} s",
                                         kReadinessLimit.count())));
  });
  entry.limit->start(kReadinessLimit);
  entry.shepherd->shake_hands(std::bind_front(&JobPreparations::handle_readiness, this, job));
  return {};
}

void JobPreparations::handle_readiness(JobId job, Readiness readiness) {
  const Entry& entry = entries_.at(job);
  if (entry.stage != Stage::kWorking) return;
  const Result<> confined =
      readiness ? confine_job(parts_.confinement, *entry.shepherd, entry.launch) : Result<>();
  if (!confined) {
    // The user may have asked for a limit that the node cannot set.
    readiness = entry.launch.spec().memory_limit_bytes() != 0 ? refuse_job(confined.error().message)
                                                              : judge_failure(confined.error());
  }
  conclude(job, std::move(readiness));
}

// Only a preparation's first conclusion counts.
void JobPreparations::conclude(JobId job, Readiness readiness) {
  Entry& entry = entries_.at(job);
  if (entry.stage != Stage::kWorking) return;
  entry.stage = Stage::kConcluded;
  if (!readiness && readiness.error().is_nodes_fault) parts_.on_fault(readiness.error().why);
  parts_.loop.post([this, job, serial = entry.serial, readiness = std::move(readiness)] {
    const auto found = entries_.find(job);
    if (found == entries_.end() || found->second.serial != serial) return;
    Entry& concluded = found->second;
    Result<> result;
    if (!readiness || concluded.end) {
      result = fail("{}", readiness ? *concluded.end : readiness.error().why);
    } else {
      concluded.stage = Stage::kReady;
    }
    std::exchange(concluded.on_done, nullptr)(std::move(result));
  });
}

ShepherdProcess* JobPreparations::ready_shepherd(JobId job) const {
  const auto found = entries_.find(job);
  if (found == entries_.end() || found->second.stage != Stage::kReady) return nullptr;
  ShepherdProcess* shepherd = found->second.shepherd.get();
  return shepherd->is_running() ? shepherd : nullptr;
}

std::unique_ptr<ShepherdProcess> JobPreparations::take(JobId job) {
  return std::move(entries_.extract(job).mapped().shepherd);
}

void JobPreparations::undo(JobId job, Task on_done) {
  auto item = entries_.extract(job);
  if (!item || item.mapped().stage == Stage::kWaiting) {
    if (on_done) parts_.loop.post(std::move(on_done));
    return;
  }
  Entry& entry = undoing_.insert(std::move(item)).position->second;
  entry.limit.reset();
  entry.on_undone = std::move(on_done);
  parts_.claims.transfer(job, stand_in_for(entry.serial));
  if (!entry.shepherd || entry.end) {
    run_epilog(job);
    return;
  }
  entry.shepherd->listen({.on_gone = [this, job](const std::string& /*how*/) { run_epilog(job); }});
  entry.shepherd->retire();
}

void JobPreparations::run_epilog(JobId job) {
  Entry& entry = undoing_.at(job);
  if (entry.shepherd) {
    run_on_own_thread(std::exchange(entry.shepherd, nullptr)->discard());
    if (parts_.confinement != nullptr) parts_.confinement->release(job);
  }
  Task finish = [this, job] { finish_undoing(job); };
  if (entry.has_hooks) {
    parts_.hooks->after(job, std::move(finish));
  } else {
    parts_.loop.post(std::move(finish));
  }
}

void JobPreparations::finish_undoing(JobId job) {
  const auto item = undoing_.extract(job);
  parts_.claims.release(stand_in_for(item.mapped().serial));
  if (item.mapped().on_undone) item.mapped().on_undone();
  start_waiting();
}

}  // namespace rankd
