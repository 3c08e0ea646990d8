#include "lib/controller/logic/quotas.h"

#include <algorithm>

#include "lib/controller/logic/nesting.h"
#include "lib/model/job/layout.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr std::string_view kMemoryNoun = "memory";

std::string amount_text(int64_t amount, std::string_view noun) {
  return noun == kMemoryNoun ? name_bytes(amount) + " of memory" : counted(amount, noun);
}

// `own` is what the job needs, and `added` the part of that which its holder does not have yet.
Result<> check_limit(std::string_view holder, std::string_view noun, std::optional<int64_t> limit,
                     int64_t taken, int64_t own, int64_t added) {
  if (!limit || added == 0 || taken + added <= *limit) return {};
  const std::string name = fmt::format("the limit of {} for {}", amount_text(*limit, noun), holder);
  if (own > *limit)
    return fail_as(ErrorKind::kDenied, "the job needs {}, which is over {}", amount_text(own, noun),
                   name);
  return fail_as(ErrorKind::kOverLimit, "{} leaves no room", name);
}

// A limit counts what a job's ranks run on, whether they hold it or share it.
Tenancy counted_part(const wire::JobHeader& header, const v1::Plan& plan,
                     const v1::NodePlan& share) {
  Tenancy tenancy(footprint_of(plan, share));
  tenancy.uid = header.uid();
  tenancy.memory = MemoryCharge::of(JobId(header.job()), share);
  return tenancy;
}

bool is_in_group(const v1::User& user, uint32_t gid) {
  if (!user.member_of().empty()) return std::ranges::count(user.member_of(), gid) > 0;
  return gid == user.gid() || std::ranges::count(user.groups(), gid) > 0;
}

bool is_part_of_another_job(const wire::JobHeader& header, const v1::JobSpec& spec) {
  return header.has_spawner() || runs_within_parent(header, spec);
}

}  // namespace

std::vector<Quotas::Holder> Quotas::holders_of(const v1::User& user) const {
  std::vector<Holder> holders;
  Limits own = limits_.each_user;
  if (const auto found = limits_.users.find(user.uid()); found != limits_.users.end()) {
    for (const auto limit : {&Limits::cores, &Limits::gpus, &Limits::memory_bytes,
                             &Limits::running_jobs, &Limits::waiting_jobs, &Limits::time_seconds}) {
      if (found->second.limits.*limit) own.*limit = found->second.limits.*limit;
    }
  }
  if (own != Limits()) holders.push_back({{false, user.uid()}, "user " + user.name(), own});
  for (const auto& [gid, group] : limits_.groups) {
    if (is_in_group(user, gid))
      holders.push_back({{true, gid}, "group " + group.name, group.limits});
  }
  return holders;
}

std::string Quotas::key_of(const v1::User& user) const {
  std::string key;
  for (const Holder& holder : holders_of(user))
    key += fmt::format("{}{}", holder.id.first ? 'g' : 'u', holder.id.second);
  return key;
}

Result<> Quotas::limit_time(const v1::User& user, const v1::Ending& ending,
                            wire::JobHeader& header) const {
  for (const Holder& holder : holders_of(user)) {
    const uint64_t limit_ms = holder.limits.time_seconds.value_or(0) * 1000;
    if (limit_ms == 0 || (header.longest_ms() != 0 && header.longest_ms() <= limit_ms)) continue;
    header.set_longest_ms(limit_ms);
    header.set_longest_for(holder.name);
  }
  if (header.longest_ms() == 0 || ending.timeout_ms() <= header.longest_ms()) return {};
  return fail_as(ErrorKind::kDenied, "the job's timeout is over the limit of {} s for {}",
                 header.longest_ms() / 1000, header.longest_for());
}

Quotas::Amount& Quotas::Amount::operator+=(const Amount& more) {
  cores += more.cores;
  gpus += more.gpus;
  memory_bytes += more.memory_bytes;
  return *this;
}

// The part of the tenancy that the tally does not have yet.
Quotas::Amount Quotas::beyond(const Tally& tally, const std::string& host, const Tenancy& tenancy) {
  const Topology& topology = *nodes_.at(host).topology;
  Resources wanted = tenancy;
  MemoryUse memory(topology);
  if (const auto found = tally.by_host.find(host); found != tally.by_host.end()) {
    for (const auto& [job, taken] : found->second) {
      wanted.cpus -= taken.cpus;
      wanted.gpus -= taken.gpus;
      memory.add(taken.uid, taken.memory);
    }
  }
  return {static_cast<int64_t>(topology.count_cores(wanted.cpus)),
          static_cast<int64_t>(wanted.gpus.size()),
          static_cast<int64_t>(memory.add(tenancy.uid, tenancy.memory))};
}

Quotas::Amount Quotas::beyond(const Tally& tally, wire::JobHeader header, const v1::Plan& plan) {
  // A new job has no number yet, and its pool of memory is nobody else's.
  if (header.job() == 0) header.set_job(UINT64_MAX);
  Amount sum;
  for (const v1::NodePlan& share : plan.nodes())
    sum += beyond(tally, share.host(), counted_part(header, plan, share));
  return sum;
}

Result<> Quotas::check_start(const v1::User& user, const wire::JobHeader& header,
                             const v1::JobSpec& spec, const v1::Plan& plan) {
  const Amount own = beyond(Tally(), header, plan);
  const int64_t jobs = is_part_of_another_job(header, spec) ? 0 : 1;
  Result<> verdict;
  for (const auto& [id, name, limits] : holders_of(user)) {
    const Tally& tally = tallies_[id];
    const Amount added = beyond(tally, header, plan);
    for (const Result<>& check :
         {check_limit(name, "core", limits.cores, tally.taken.cores, own.cores, added.cores),
          check_limit(name, "GPU", limits.gpus, tally.taken.gpus, own.gpus, added.gpus),
          check_limit(name, kMemoryNoun, limits.memory_bytes, tally.taken.memory_bytes,
                      own.memory_bytes, added.memory_bytes),
          check_limit(name, "running job", limits.running_jobs, tally.running_jobs, jobs, jobs)}) {
      if (!check && check.error().kind == ErrorKind::kDenied) return check;
      if (verdict) verdict = check;
    }
  }
  return verdict;
}

Result<> Quotas::check_wait(const v1::User& user) {
  for (const auto& [id, name, limits] : holders_of(user))
    RANKD_TRY(
        check_limit(name, "waiting job", limits.waiting_jobs, tallies_[id].waiting_jobs, 0, 1));
  return {};
}

void Quotas::count_waiting(const Job& job) {
  forget(job.id());
  for (const Holder& holder : holders_of(job.record.owner()))
    ++jobs_[job.id()].tallies.emplace_back(&tallies_[holder.id])->waiting_jobs;
}

void Quotas::count_running(const Job& job, const v1::Plan& plan) {
  forget(job.id());
  const std::vector<Holder> holders = holders_of(job.record.owner());
  if (holders.empty()) return;
  Counted& entry = jobs_[job.id()] = {.is_part_of_another =
                                          is_part_of_another_job(job.header, job.record.spec())};
  for (const v1::NodePlan& share : plan.nodes()) entry.hosts.push_back(share.host());
  for (const Holder& holder : holders) {
    Tally& tally = *entry.tallies.emplace_back(&tallies_[holder.id]);
    tally.taken += beyond(tally, job.header, plan);
    if (!entry.is_part_of_another) ++tally.running_jobs;
    for (const v1::NodePlan& share : plan.nodes()) {
      Tenancy& taken = tally.by_host[share.host()][job.id()] =
          counted_part(job.header, plan, share);
      taken.cpus = nodes_.at(share.host()).topology->whole_cores(taken.cpus);
    }
  }
}

void Quotas::forget(JobId job) {
  const auto entry = jobs_.extract(job);
  if (!entry) return;
  const auto& [tallies, is_part_of_another, hosts] = entry.mapped();
  for (Tally* tally : tallies) {
    if (hosts.empty()) --tally->waiting_jobs;
    if (!hosts.empty() && !is_part_of_another) --tally->running_jobs;
    for (const std::string& host : hosts) {
      std::map<JobId, Tenancy>& jobs = tally->by_host.at(host);
      const Amount freed = beyond(*tally, host, jobs.extract(job).mapped());
      tally->taken += {-freed.cores, -freed.gpus, -freed.memory_bytes};
      if (jobs.empty()) tally->by_host.erase(host);
    }
    // A node may have come back with other hardware since a job was counted.
    if (tally->by_host.empty()) tally->taken = {};
  }
}

}  // namespace rankd
