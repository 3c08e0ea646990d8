#include "lib/controller/logic/name_service.h"

#include <algorithm>

namespace rankd {
namespace {

constexpr size_t kMostNameBytesPerJob = 16 << 20;
constexpr size_t kMostNameBytesPerUser = 64 << 20;
constexpr size_t kMostNamesPerUser = 262'144;

std::string name_record_key(const std::string& key) { return "name " + key; }

}  // namespace

bool NameService::add(uint32_t uid, JobId job, const wire::Name& name) {
  User& user = users_[uid];
  if (!user.names.try_emplace(name.key(), job, name).second) return false;
  Publisher& publisher = publishers_[job];
  publisher.uid = uid;
  publisher.keys.insert(name.key());
  publisher.bytes += name.ByteSizeLong();
  user.bytes += name.ByteSizeLong();
  return true;
}

void NameService::remove(uint32_t uid, const std::string& key) {
  User& user = users_.at(uid);
  const auto removed = user.names.extract(key);
  const auto& [job, name] = removed.mapped();
  Publisher& publisher = publishers_.at(job);
  publisher.keys.erase(name.key());
  publisher.bytes -= name.ByteSizeLong();
  user.bytes -= name.ByteSizeLong();
  actions_.changes.rank_requests.push_back({job, name_record_key(name.key())});
}

Result<> NameService::publish(uint32_t uid, JobId job, const wire::RankRequest::Publish& request) {
  const User& user = users_[uid];
  size_t bytes = 0;
  for (const wire::Name& name : request.names()) {
    if (user.names.contains(name.key())) {
      return fail_as(ErrorKind::kConflict, "the name \"{}\" is already published", name.key());
    }
    bytes += name.ByteSizeLong();
  }
  if (publishers_[job].bytes + bytes > kMostNameBytesPerJob) {
    return fail_as(ErrorKind::kBusy, "a job may publish at most {} bytes", kMostNameBytesPerJob);
  }
  if (user.bytes + bytes > kMostNameBytesPerUser ||
      user.names.size() + request.names_size() > kMostNamesPerUser) {
    return fail_as(ErrorKind::kBusy, "a user's jobs may publish at most {} names and {} bytes",
                   kMostNamesPerUser, kMostNameBytesPerUser);
  }
  for (const wire::Name& name : request.names()) {
    if (!add(uid, job, name)) continue;
    wire::RankRequestRecord record;
    *record.mutable_name() = name;
    actions_.changes.rank_requests.push_back({job, name_record_key(name.key()), std::move(record)});
  }
  return {};
}

size_t NameService::count(uint32_t uid, const wire::RankRequest::Lookup& request) const {
  const auto user = users_.find(uid);
  if (user == users_.end()) return 0;
  return std::ranges::count_if(
      request.keys(), [&](const std::string& key) { return user->second.names.contains(key); });
}

std::vector<wire::Name> NameService::look_up(uint32_t uid,
                                             const wire::RankRequest::Lookup& request) {
  const std::map<std::string, Entry>& names = users_[uid].names;
  std::set<std::string_view> seen;
  std::vector<wire::Name> found;
  for (const std::string& key : request.keys()) {
    const auto entry = names.find(key);
    if (entry == names.end() || !seen.insert(key).second) continue;
    if (found.emplace_back(entry->second.name).once()) remove(uid, key);
  }
  return found;
}

void NameService::unpublish(JobId job, uint32_t rank, const wire::RankRequest::Unpublish& request) {
  const Publisher& publisher = publishers_[job];
  const std::set<std::string> keys = request.keys().empty()
                                         ? publisher.keys
                                         : std::set(request.keys().begin(), request.keys().end());
  for (const std::string& key : keys) {
    if (!publisher.keys.contains(key)) continue;
    const wire::Name& name = users_.at(publisher.uid).names.at(key).name;
    if (name.publisher().rank() == rank) remove(publisher.uid, key);
  }
}

void NameService::forget_jobs(const std::function<bool(JobId)>& has_ended) {
  for (auto next = publishers_.begin(); next != publishers_.end();) {
    const auto entry = next++;
    if (!has_ended(entry->first)) continue;
    const Publisher& publisher = entry->second;
    for (const std::string& key : std::set(publisher.keys)) remove(publisher.uid, key);
    publishers_.erase(entry);
  }
}

}  // namespace rankd
