#include "lib/controller/logic/quotas.h"

#include <algorithm>

#include "lib/controller/logic/nesting.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr std::string_view kMemoryNoun = "memory";

std::string amount_text(int64_t amount, std::string_view noun) {
  return noun == kMemoryNoun ? name_bytes(amount) + " of memory" : counted(amount, noun);
}

// `own` is what the job needs, and `added` the part of `own` that the holder does not have yet.
Result<> check_limit(std::string_view holder, std::string_view noun, std::optional<int64_t> limit,
                     int64_t taken, int64_t own, int64_t added) {
  if (!limit || added == 0 || taken + added <= *limit) return {};
  const std::string name = fmt::format("the limit of {} for {}", amount_text(*limit, noun), holder);
  if (own > *limit)
    return fail_as(ErrorKind::kDenied, "the job needs {}, which is over {}", amount_text(own, noun),
                   name);
  return fail_as(ErrorKind::kOverLimit, "{} leaves no room", name);
}

bool is_in_group(const v1::User& user, uint32_t gid) {
  if (!user.member_of().empty()) return std::ranges::count(user.member_of(), gid) > 0;
  return gid == user.gid() || std::ranges::count(user.groups(), gid) > 0;
}

bool is_part_of_another_job(const wire::JobHeader& header, const v1::JobSpec& spec) {
  return header.has_spawner() || runs_within_parent(header, spec);
}

}  // namespace

std::vector<Quotas::Rule> Quotas::rules_for(const v1::User& user) const {
  std::vector<Rule> rules;
  Limits own = limits_.each_user;
  if (const auto found = limits_.users.find(user.uid()); found != limits_.users.end()) {
    for (const auto limit : {&Limits::cores, &Limits::gpus, &Limits::memory_bytes,
                             &Limits::running_jobs, &Limits::waiting_jobs, &Limits::time_seconds}) {
      if (found->second.limits.*limit) own.*limit = found->second.limits.*limit;
    }
  }
  if (own != Limits()) rules.push_back({{false, user.uid()}, "user " + user.name(), own});
  for (const auto& [gid, group] : limits_.groups) {
    if (is_in_group(user, gid)) rules.push_back({{true, gid}, "group " + group.name, group.limits});
  }
  return rules;
}

std::string Quotas::key_of(const v1::User& user) const {
  std::string key;
  for (const Rule& rule : rules_for(user))
    key += fmt::format("{}{}", rule.holder.is_group ? 'g' : 'u', rule.holder.id);
  return key;
}

Result<> Quotas::limit_time(const v1::User& user, const v1::Ending& ending,
                            wire::JobHeader& header) const {
  for (const Rule& rule : rules_for(user)) {
    const uint64_t limit_ms = rule.limits.time_seconds.value_or(0) * 1000;
    if (limit_ms == 0 || (header.longest_ms() != 0 && header.longest_ms() <= limit_ms)) continue;
    header.set_longest_ms(limit_ms);
    header.set_longest_for(rule.name);
  }
  if (header.longest_ms() == 0 || ending.timeout_ms() <= header.longest_ms()) return {};
  return fail_as(ErrorKind::kDenied, "the job's timeout is over the limit of {} s for {}",
                 header.longest_ms() / 1000, header.longest_for());
}

Result<> Quotas::check_start(const v1::User& user, const wire::JobHeader& header,
                             const v1::JobSpec& spec, const v1::Plan& plan) {
  const ResourceTotals own = RANKD_TRY(ledger_.growth_by(header, spec, plan, std::nullopt));
  const int64_t jobs = is_part_of_another_job(header, spec) ? 0 : 1;
  Result<> verdict;
  for (const auto& [holder, name, limits] : rules_for(user)) {
    const ResourceTotals taken = ledger_.totals_of(holder);
    const ResourceTotals added = RANKD_TRY(ledger_.growth_by(header, spec, plan, holder));
    for (const Result<>& check :
         {check_limit(name, "core", limits.cores, taken.cores, own.cores, added.cores),
          check_limit(name, "GPU", limits.gpus, taken.gpus, own.gpus, added.gpus),
          check_limit(name, kMemoryNoun, limits.memory_bytes, taken.memory_bytes, own.memory_bytes,
                      added.memory_bytes),
          check_limit(name, "running job", limits.running_jobs, counts_[holder].running, jobs,
                      jobs)}) {
      if (!check && check.error().kind == ErrorKind::kDenied) return check;
      if (verdict) verdict = check;
    }
  }
  return verdict;
}

Result<> Quotas::check_wait(const v1::User& user) {
  for (const auto& [holder, name, limits] : rules_for(user))
    RANKD_TRY(check_limit(name, "waiting job", limits.waiting_jobs, counts_[holder].waiting, 0, 1));
  return {};
}

void Quotas::count(const Job& job, int64_t JobCounts::* counter) {
  forget(job.id());
  for (const Rule& rule : rules_for(job.record.owner()))
    ++*counters_[job.id()].emplace_back(&(counts_[rule.holder].*counter));
}

void Quotas::count_running(const Job& job, const v1::Plan& plan) {
  if (is_part_of_another_job(job.header, job.record.spec())) {
    forget(job.id());
  } else {
    count(job, &JobCounts::running);
  }
  std::vector<LimitHolder> holders;
  for (const Rule& rule : rules_for(job.record.owner())) holders.push_back(rule.holder);
  ledger_.count_for(holders, job.id(), plan);
}

void Quotas::forget(JobId job) {
  const auto entry = counters_.extract(job);
  if (!entry) return;
  for (int64_t* counter : entry.mapped()) --*counter;
}

}  // namespace rankd
