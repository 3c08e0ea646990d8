#include "lib/node/routing/spool_quota.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// A spool counts in whole blocks, as it does on the disk.
constexpr int64_t kSpoolBlockBytes = 4096;
// The last tenth of each limit is a reserve for the start of each spool, so that jobs with little
// output go on beside those that have used up the rest.
constexpr int64_t kSpoolStartBytes = 1 << 20;
// The spools are looked at before a writer this fast could have used up the room, within bounds.
constexpr int64_t kFastestBytesPerMs = 4 << 20;
constexpr int64_t kShortestCheckGapMs = 10;
constexpr int64_t kLongestCheckGapMs = 2000;
constexpr int64_t kTimeToStopWriting = kSecond;

int64_t in_blocks(uint64_t bytes) {
  // No sum of sizes overflows, even if a shepherd has made a huge sparse file.
  constexpr uint64_t kLargest = uint64_t{1} << 50;
  const auto size = static_cast<int64_t>(std::min(bytes, kLargest));
  return (size + kSpoolBlockBytes - 1) / kSpoolBlockBytes * kSpoolBlockBytes;
}

uint64_t size_of_spool(const Fd& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

}  // namespace

SpoolQuota::SpoolQuota(Loop& loop, Worker& worker, std::string folder, Callbacks callbacks)
    : loop_(loop),
      worker_(worker),
      folder_(std::move(folder)),
      callbacks_(std::move(callbacks)),
      timer_(loop, [this] { check_all(); }) {}

void SpoolQuota::set_limits(const Limits& limits) {
  limits_ = limits;
  schedule();
}

void SpoolQuota::charge(const SpoolEntry& spool, int64_t sign) {
  const int64_t bytes = sign * in_blocks(spool.bytes);
  total_bytes_ += bytes;
  if (spool.owner) bytes_by_user_[*spool.owner] += bytes;
}

void SpoolQuota::recount() {
  wants_recount_ = finished_.has_value();
  if (wants_recount_) return;
  finished_.emplace();
  worker_.post([this] {
    loop_.post([this, found = list_spools(folder_)] { handle_spool_listing(found); });
  });
}

void SpoolQuota::handle_spool_listing(const std::vector<SpoolEntry>& found) {
  total_bytes_ = 0;
  bytes_by_user_.clear();
  std::set<std::string_view> counted;
  const auto count = [&](const SpoolEntry& spool) {
    if (counted.insert(spool.name).second) charge(spool, 1);
  };
  for (const auto& [job, watched] : watched_) count(watched.spool);
  std::ranges::for_each(*finished_, count);
  std::ranges::for_each(found, count);
  finished_.reset();
  if (wants_recount_) recount();
  schedule();
}

void SpoolQuota::watch(JobId job, const std::string& name, uid_t owner, bool is_new) {
  Result<Fd> file = open_file(folder_ + "/" + name, O_WRONLY);
  if (!file) return;
  note_spool_owner(folder_, name, owner);
  // A new job's shepherd may have begun to write, and all of that is growth.
  const uint64_t bytes = is_new ? 0 : size_of_spool(*file);
  Watched& watched = watched_[job] = {{name, owner, bytes}, *std::move(file)};
  charge(watched.spool, 1);
  schedule();
}

bool SpoolQuota::is_whole(JobId job) {
  const auto found = watched_.find(job);
  if (found == watched_.end()) return true;
  measure_disk();
  check(job, found->second);
  return !found->second.quiet_ns;
}

void SpoolQuota::finish(JobId job) {
  const bool whole = is_whole(job);
  auto entry = watched_.extract(job);
  if (!entry) return;
  Watched& watched = entry.mapped();
  if (finished_) finished_->push_back(watched.spool);
  if (whole) return;
  // If this fails, the next count charges for the rest.
  worker_.post([file = std::move(watched.file), bytes = watched.spool.bytes] {
    std::ignore = ftruncate(file.get(), static_cast<off_t>(bytes));
  });
}

bool SpoolQuota::is_watched(const std::string& name) const {
  return std::ranges::any_of(watched_,
                             [&](const auto& entry) { return entry.second.spool.name == name; });
}

void SpoolQuota::note_removed(const SpoolEntry& spool) { charge(spool, -1); }

void SpoolQuota::measure_disk() {
  struct statvfs disk{};
  // A file system with no size, such as ramfs, reports no blocks.
  if (statvfs(folder_.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    disk_bytes_ = int64_t{1} << 56;
    return;
  }
  disk_bytes_ = static_cast<int64_t>(disk.f_bavail * disk.f_frsize) + total_bytes_;
  // What has been written and not yet allowed is missing from both of those.
  for (const auto& [job, watched] : watched_) {
    struct stat status{};
    if (fstat(watched.file.get(), &status) != 0) continue;
    disk_bytes_ += std::max<int64_t>(status.st_blocks * 512 - in_blocks(watched.spool.bytes), 0);
  }
}

SpoolQuota::Room SpoolQuota::room_for(uid_t user, bool with_reserve) const {
  const int64_t total_limit = limits_.total_bytes.value_or(disk_bytes_ / 2);
  const int64_t user_limit =
      limits_.user_bytes.value_or(limits_.personal ? total_limit : total_limit / 4);
  const auto left_of = [&](int64_t limit, int64_t used) {
    return std::max<int64_t>(limit - (with_reserve ? 0 : limit / 10) - used, 0);
  };
  const auto own = bytes_by_user_.find(user);
  const Room of_user{left_of(user_limit, own == bytes_by_user_.end() ? 0 : own->second), user_limit,
                     true};
  const Room of_all{left_of(total_limit, total_bytes_), total_limit, false};
  return of_user.bytes < of_all.bytes || (of_user.bytes == of_all.bytes && user_limit < total_limit)
             ? of_user
             : of_all;
}

void SpoolQuota::check(JobId job, Watched& watched) {
  const uint64_t size = size_of_spool(watched.file);
  if (watched.quiet_ns) {
    const bool has_grown = std::exchange(watched.seen_bytes, size) < size;
    if (has_grown && watched.seen_ns > *watched.quiet_ns) callbacks_.kill(job);
    watched.seen_ns = monotonic_ns();
    return;
  }
  SpoolEntry& spool = watched.spool;
  const int64_t held = in_blocks(spool.bytes);
  const Room room = room_for(*spool.owner, false);
  const int64_t most_at_start = held + room_for(*spool.owner, true).bytes;
  const int64_t most = std::max(held + room.bytes, std::min(most_at_start, kSpoolStartBytes));
  charge(spool, -1);
  spool.bytes = std::min<uint64_t>(size, most / kSpoolBlockBytes * kSpoolBlockBytes);
  charge(spool, 1);
  if (spool.bytes == size) return;
  watched.quiet_ns = monotonic_ns() + kTimeToStopWriting;
  callbacks_.cut_off(
      job, {ErrorKind::kOverLimit,
            fmt::format("the job's output is over the limit of {} bytes for {} spools on the node; "
                        "use --output-dir, or free some with `rankctl remove-output`",
                        room.limit_bytes, room.is_users ? "one user's" : "all")});
}

void SpoolQuota::check_all() {
  next_check_ns_ = kNever;
  measure_disk();
  // The smallest go first, so that the job that is cut off is the one that has filled the room.
  std::multimap<uint64_t, JobId> by_size;
  for (const auto& [job, watched] : watched_) by_size.emplace(size_of_spool(watched.file), job);
  for (const auto& [size, job] : by_size) check(job, watched_.at(job));
  schedule();
}

void SpoolQuota::schedule() {
  if (watched_.empty()) return;
  measure_disk();
  int64_t gap_ms = kLongestCheckGapMs;
  for (const auto& [job, watched] : watched_)
    gap_ms = std::min(gap_ms, room_for(*watched.spool.owner, false).bytes / kFastestBytesPerMs);
  // New jobs must not put off a check that is due sooner.
  const int64_t now_ns = monotonic_ns();
  const int64_t due_ns = now_ns + std::max(gap_ms, kShortestCheckGapMs) * kMillisecond;
  if (next_check_ns_ <= due_ns) return;
  next_check_ns_ = due_ns;
  timer_.start(std::chrono::milliseconds((due_ns - now_ns) / kMillisecond));
}

}  // namespace rankd
