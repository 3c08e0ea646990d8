#include "lib/controller/logic/waiting_jobs.h"

namespace rankd {

void WaitingJobs::add(JobId job, uint32_t uid, Line line, std::string kind) {
  const auto entry = kinds_.try_emplace({line, std::move(kind)}).first;
  std::set<JobId>& members = entry->second;
  std::set<JobId>& firsts = firsts_[line];
  if (!members.empty()) firsts.erase(*members.begin());
  members.insert(job);
  firsts.insert(*members.begin());
  jobs_[job] = {entry, uid};
  ++count_by_uid_[uid];
}

void WaitingJobs::remove(JobId job) {
  const auto entry = jobs_.extract(job);
  if (!entry) return;
  const auto [kind, uid] = entry.mapped();
  if (--count_by_uid_[uid] == 0) count_by_uid_.erase(uid);
  const auto firsts = firsts_.find(kind->first.first);
  firsts->second.erase(job);
  kind->second.erase(job);
  if (kind->second.empty()) {
    kinds_.erase(kind);
  } else {
    firsts->second.insert(*kind->second.begin());
  }
  if (firsts->second.empty()) firsts_.erase(firsts);
}

size_t WaitingJobs::count_of(uint32_t uid) const {
  const auto found = count_by_uid_.find(uid);
  return found == count_by_uid_.end() ? 0 : found->second;
}

std::vector<WaitingJobs::Line> WaitingJobs::lines() const {
  std::vector<Line> all;
  all.reserve(firsts_.size());
  for (const auto& [line, firsts] : firsts_) all.push_back(line);
  return all;
}

JobId WaitingJobs::next_first_of_a_kind(Line line, JobId after) const {
  const auto firsts = firsts_.find(line);
  if (firsts == firsts_.end()) return {};
  const auto next = firsts->second.upper_bound(after);
  return next == firsts->second.end() ? JobId() : *next;
}

}  // namespace rankd
