#include "lib/controller/logic/job_history.h"

#include <map>

namespace rankd {
namespace {

constexpr size_t kLongestKey = 256;

Result<> check_key(const std::string& key) {
  if (key.size() > kLongestKey) {
    return fail("an idempotency key may have at most {} bytes", kLongestKey);
  }
  return {};
}

}  // namespace

Result<Job*> JobHistory::find(JobId id) {
  if (Job* job = jobs_.find(id)) return job;
  if (store_ == nullptr) return fail_as(ErrorKind::kNotFound, "there is no job {}", id.value);
  if (!loaded_ || loaded_->id() != id) loaded_.emplace(RANKD_TRY(store_->load_job(id)));
  return &*loaded_;
}

Result<std::vector<v1::JobSummary>> JobHistory::list(JobId before, size_t count, bool active_only) {
  std::map<uint64_t, v1::JobSummary, std::greater<>> found;
  auto& live = jobs_.all();
  for (auto entry = std::reverse_iterator(live.lower_bound(before));
       entry != live.rend() && found.size() < count; ++entry) {
    const Job& job = entry->second;
    if (!active_only || !job.ended()) found[job.id().value] = job.summary();
  }
  if (!active_only && store_ != nullptr) {
    for (v1::JobSummary& summary : RANKD_TRY(store_->list_ended_jobs(before, count))) {
      found.try_emplace(summary.job(), std::move(summary));
    }
  }
  std::vector<v1::JobSummary> newest;
  for (auto& [id, summary] : found) {
    if (newest.size() < count) newest.push_back(std::move(summary));
  }
  return newest;
}

Result<std::vector<v1::DailyUsage>> JobHistory::list_usage(int64_t first, int64_t end,
                                                           size_t count) {
  if (store_ == nullptr) return fail_as(ErrorKind::kUnsupported, "only a cluster keeps accounts");
  return store_->list_usage(first, end, count);
}

Result<std::optional<JobId>> JobHistory::find_job_key(uint32_t uid, const std::string& key) {
  if (key.empty()) return std::nullopt;
  RANKD_TRY(check_key(key));
  if (const std::optional<JobId> active = jobs_.find_key(uid, key)) return active;
  if (store_ == nullptr) return std::nullopt;
  return store_->find_job(uid, key);
}

Result<std::optional<uint64_t>> JobHistory::find_allocation_key(const std::string& key) {
  if (key.empty()) return std::nullopt;
  RANKD_TRY(check_key(key));
  const std::optional<uint64_t> held = allocations_.find_key(key);
  if (held || store_ == nullptr) return held;
  return store_->find_allocation(key);
}

}  // namespace rankd
