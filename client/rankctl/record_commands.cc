// The commands for what the controller has on record: usage, backups and old environments.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "client/rankctl/usage_sums.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/net/certs/durable_files.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

Result<> fetch_backup(ClusterClient& client, const Fd& file, const std::string& path) {
  wire::Request request;
  wire::BackupRequest& next = *request.mutable_backup();
  for (;;) {
    const wire::Reply reply = RANKD_TRY(client.call(request));
    const wire::BackupPiece& piece = reply.backup();
    if (!write_all(file.get(), piece.data()) || (piece.last() && fsync(file.get()) != 0))
      return fail_errno("cannot write {}", path);
    if (piece.last()) return {};
    if (piece.data().empty()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    next.set_ticket(piece.ticket());
    next.set_offset(next.offset() + piece.data().size());
  }
}

}  // namespace

Result<int> run_usage(const Arguments& arguments) {
  const JobFilter& filter = arguments.filter;
  v1::ListUsageRequest listing;
  if (filter.since)
    listing.set_since_ns(
        RANKD_TRY(within("--since", parse_time(*filter.since, wall_ns(), TimeZone::kUtc))));
  if (filter.until) {
    listing.set_until_ns(std::max<int64_t>(
        1, RANKD_TRY(within("--until", parse_time(*filter.until, wall_ns(), TimeZone::kUtc)))));
  }
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  std::vector<v1::DailyUsage> days;
  for (const v1::DailyUsage& day : RANKD_TRY(fetch_daily_usage(client.caller(), listing))) {
    if (!filter.user || *filter.user == day.user() || *filter.user == std::to_string(day.uid()))
      days.push_back(day);
  }
  return print(sum_usage(days, arguments.period, arguments.format()));
}

// An earlier backup of that name stays until the new one is whole.
Result<int> run_backup(const Arguments& arguments) {
  const std::string& path = arguments.file;
  if (struct stat status{};
      path.empty() || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)))
    return fail("\"{}\" is not a plain file", path);
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  const std::string unfinished = fmt::format("{}.{}", path, random_hex(4));
  const Fd file = RANKD_TRY(open_file(unfinished, O_WRONLY | O_CREAT | O_EXCL, 0600));
  Result<> done = fetch_backup(client, file, path);
  if (done && rename(unfinished.c_str(), path.c_str()) != 0)
    done = fail_errno("cannot replace {}", path);
  if (done) done = sync_folder_of(path);
  if (done) return 0;
  unlink(unfinished.c_str());
  return Failure(done.error());
}

Result<int> run_erase_environments(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  wire::Request request;
  request.set_erase_environments(true);
  Result<wire::Reply> reply = client.call(request);
  // The controller answers "busy" every few seconds until it has finished.
  while (!reply && reply.error().kind == ErrorKind::kBusy) reply = client.call(request);
  if (!reply) return Failure(reply.error());
  return print(
      fmt::format("erased the environments of {}\n", counted(reply->erased_environments(), "job")));
}

}  // namespace rankd
