#include "lib/controller/logic/kept_answers.h"

#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr size_t kLongestKeptAnswer = 1 << 20;
// Past half of this, only refusals are kept.
constexpr size_t kMostKeptBytesPerUser = 128 << 20;

size_t cost_of(const KeptAnswers::Outcome& outcome) {
  constexpr size_t kOverhead = 256;
  return outcome.ByteSizeLong() + kOverhead;
}

std::string answer_record_key(uint32_t node, uint64_t serial) {
  return fmt::format("answer {} {}", node, serial);
}

}  // namespace

void KeptAnswers::add(uint32_t uid, JobId job, const Outcome& outcome) {
  OfJob& kept = jobs_[job];
  kept.uid = uid;
  kept.outcomes[{outcome.node(), outcome.serial()}] = outcome;
  bytes_of_user_[uid] += cost_of(outcome);
}

void KeptAnswers::keep(uint32_t uid, JobId job, Outcome outcome) {
  drop(job, outcome.node(), outcome.serial());
  if (outcome.has_answer() &&
      (cost_of(outcome) > kLongestKeptAnswer || bytes_of_user_[uid] > kMostKeptBytesPerUser / 2)) {
    outcome.clear_answer();
    *outcome.mutable_answer()->mutable_refusal() =
        make_refusal({ErrorKind::kUnavailable, "the answer was lost, and was too large to keep"})
            .refusal();
  }
  add(uid, job, outcome);
  RankRequestChange& change = actions_.changes.rank_requests.emplace_back(
      job, answer_record_key(outcome.node(), outcome.serial()), wire::RankRequestRecord());
  *change.record->mutable_outcome() = std::move(outcome);
}

const KeptAnswers::Outcome* KeptAnswers::find(JobId job, uint32_t node, uint64_t serial) const {
  const auto kept = jobs_.find(job);
  if (kept == jobs_.end()) return nullptr;
  const auto found = kept->second.outcomes.find({node, serial});
  return found == kept->second.outcomes.end() ? nullptr : &found->second;
}

void KeptAnswers::drop(JobId job, uint32_t node, uint64_t serial) {
  const Outcome* outcome = find(job, node, serial);
  if (outcome == nullptr) return;
  OfJob& kept = jobs_.at(job);
  bytes_of_user_[kept.uid] -= cost_of(*outcome);
  kept.outcomes.erase({node, serial});
  actions_.changes.rank_requests.push_back({job, answer_record_key(node, serial)});
}

void KeptAnswers::forget_jobs(const std::function<bool(JobId)>& has_ended) {
  std::erase_if(jobs_, [&](const auto& entry) {
    if (!has_ended(entry.first)) return false;
    for (const auto& [key, outcome] : entry.second.outcomes) {
      bytes_of_user_[entry.second.uid] -= cost_of(outcome);
    }
    return true;
  });
}

bool KeptAnswers::has_room(uint32_t uid) const {
  const auto bytes = bytes_of_user_.find(uid);
  return bytes == bytes_of_user_.end() || bytes->second < kMostKeptBytesPerUser;
}

}  // namespace rankd
