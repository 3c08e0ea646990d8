#include "lib/session/sweep/attempt_log.h"

#include <algorithm>
#include <climits>

#include "lib/report/last_words.h"
#include "lib/report/stack_text.h"
#include "lib/report/wording.h"
#include "lib/session/sweep/task_verdict.h"

namespace rankd {
namespace {

constexpr size_t kFirstFailuresKept = 25;
constexpr size_t kMostFailureKinds = 50;
constexpr size_t kMostRetriesKept = 10;
constexpr size_t kLongestKeptLine = 1000;
constexpr size_t kMostStackBytesKept = 8 << 10;

void add_quoted_rank(const JobRecord& job, AttemptLog::Account& account) {
  const v1::RankStatus quoted = find_quoted_rank(job);
  // The output of a spawned rank has another number, so the task's first rank stands in for it.
  const Rank rank(quoted.spawned_job() == 0 && quoted.rank() < job.size() ? quoted.rank() : 0);
  const Result<RankCommand> command = RankArguments(job).command(job.status(rank));
  if (!command) return;
  account.command = shortened(quote_words(command->argv), kLongestKeptLine);
  account.directory = shortened(command->directory, PATH_MAX);
  if (command->output_directory.empty()) return;
  for (const char* stream : {"out", "err"}) {
    account.logs.push_back(fmt::format(
        "{}/rank.{}.{}", shortened(command->output_directory, PATH_MAX), rank.value, stream));
  }
}

AttemptLog::Account give_account(const JobRecord& job, const v1::JobResult& verdict,
                                 const AttemptLog::Attempt& attempt) {
  AttemptLog::Account account{
      .attempt = attempt,
      .hosts = shortened(job.summary().hosts(), kLongestKeptLine),
      .verdict = shortened(explain_verdict(job, verdict), kLongestKeptLine)};
  if (job.planned()) add_quoted_rank(job, account);
  const std::string speaker = fmt::format("task {}", attempt.task);
  std::string stacks = describe_recorded_stacks(job, speaker) + describe_crashes(job, speaker);
  if (stacks.size() > kMostStackBytesKept) stacks = shortened(stacks, kMostStackBytesKept) + "\n";
  account.words = stacks + describe_last_words(job, {}, speaker);
  return account;
}

}  // namespace

void AttemptLog::add(const JobRecord& job, const v1::JobResult& verdict, End end, int64_t now_ns) {
  std::string key;
  for (const v1::NodePlan& node : job.plan().nodes())
    key += fmt::format("{} {} ", node.host(), node.held_cpus());
  const auto [place, is_new] = places_.try_emplace(std::move(key));
  if (is_new) {
    for (const v1::NodePlan& node : job.plan().nodes())
      place->second.emplace_back(node.host(), CpuSet::parse(node.held_cpus()).value_or(CpuSet()));
  }
  const v1::JobSummary summary = job.summary();
  const int64_t end_ns = summary.ended_ns() != 0 ? summary.ended_ns() : now_ns;
  const Attempt& attempt = attempts_.emplace_back(
      Attempt{.start_ns = job.planned() ? std::min(job.planned_ns(), end_ns) : end_ns,
              .end_ns = end_ns,
              .place = &place->second,
              .task = static_cast<uint32_t>(job.spec().task().index()),
              .number = static_cast<uint16_t>(job.spec().attempt()),
              .exit_code = static_cast<uint8_t>(verdict.exit_code()),
              .end = end});
  if (end == End::kRetried && retries_.size() < kMostRetriesKept)
    retries_.push_back(give_account(job, verdict, attempt));
  if (end != End::kFailed) return;
  const bool is_new_kind = add_to_kind(job, verdict, attempt);
  if (is_new_kind || failures_.size() < kFirstFailuresKept)
    failures_.emplace_back(give_account(job, verdict, attempt)).is_first_of_its_kind = is_new_kind;
}

bool AttemptLog::add_to_kind(const JobRecord& job, const v1::JobResult& verdict,
                             const Attempt& attempt) {
  std::string line = last_line_of(job);
  std::pair key(attempt.exit_code, mask_numbers(line));
  if (const auto known = kind_indexes_.find(key); known != kind_indexes_.end()) {
    kinds_[known->second].tasks.push_back(attempt.task);
    return false;
  }
  if (kinds_.size() == kMostFailureKinds) return false;
  if (line.empty()) line = shortened(explain_verdict(job, verdict), kLongestKeptLine);
  kind_indexes_[std::move(key)] = kinds_.size();
  kinds_.push_back({attempt.exit_code, std::move(line), {attempt.task}});
  return true;
}

}  // namespace rankd
