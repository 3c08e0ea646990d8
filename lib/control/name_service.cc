#include "lib/control/name_service.h"

#include <algorithm>

namespace rankd {
namespace {

constexpr size_t kMostBytesPerJob = 16 << 20;

}  // namespace

Result<> NameService::publish(uint32_t uid, JobId job, const wire::Ask::Publish& request) {
  size_t bytes = bytes_of_[job];
  for (const wire::Name& name : request.names()) {
    if (names_.contains({uid, name.key()})) {
      return fail_as(ErrorKind::kConflict, "the name \"{}\" is already published", name.key());
    }
    bytes += name.ByteSizeLong();
  }
  if (bytes > kMostBytesPerJob) {
    return fail_as(ErrorKind::kBusy, "a job may publish at most {} bytes", kMostBytesPerJob);
  }
  for (const wire::Name& name : request.names()) {
    if (names_.try_emplace({uid, name.key()}, job, name).second) {
      bytes_of_[job] += name.ByteSizeLong();
    }
  }
  return {};
}

size_t NameService::count(uint32_t uid, const wire::Ask::Lookup& request) const {
  return std::ranges::count_if(request.keys(),
                               [&](const std::string& key) { return names_.contains({uid, key}); });
}

std::vector<wire::Name> NameService::look_up(uint32_t uid, const wire::Ask::Lookup& request) {
  std::vector<wire::Name> found;
  for (const std::string& key : request.keys()) {
    const auto entry = names_.find({uid, key});
    if (entry == names_.end()) continue;
    if (!found.emplace_back(entry->second.name).once()) continue;
    bytes_of_[entry->second.job] -= found.back().ByteSizeLong();
    names_.erase(entry);
  }
  return found;
}

void NameService::unpublish(JobId job, uint32_t rank, const wire::Ask::Unpublish& request) {
  const auto& keys = request.keys();
  erase_if([&](const Entry& entry) {
    return entry.job == job && entry.name.publisher().rank() == rank &&
           (keys.empty() || std::ranges::find(keys, entry.name.key()) != keys.end());
  });
}

void NameService::forget_jobs(const std::function<bool(JobId)>& has_ended) {
  for (auto next = bytes_of_.begin(); next != bytes_of_.end();) {
    const JobId job = next++->first;
    if (!has_ended(job)) continue;
    erase_if([&](const Entry& entry) { return entry.job == job; });
    bytes_of_.erase(job);
  }
}

void NameService::erase_if(const std::function<bool(const Entry&)>& unwanted) {
  std::erase_if(names_, [&](const auto& named) {
    const Entry& entry = named.second;
    if (!unwanted(entry)) return false;
    bytes_of_[entry.job] -= entry.name.ByteSizeLong();
    return true;
  });
}

}  // namespace rankd
