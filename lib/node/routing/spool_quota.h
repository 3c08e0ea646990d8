#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/core/time.h"
#include "lib/base/loop/worker.h"
#include "lib/node/routing/spool.h"
#include "lib/node/supervise/spool_watch.h"

namespace rankd {

// Holds a node's spools to a limit for each user and one for all users. It goes by the files'
// sizes, never by what a shepherd reports, and sets no room aside, so any number of jobs can share
// what is left. It refuses only growth: a job that writes past a limit is cut off, and its spool is
// shortened to what fitted. Only its loop may call it, and it must last until the process exits.
class SpoolQuota : public SpoolWatch {
 public:
  // An unset limit is a fraction of the room that the spools have on their disk.
  struct Limits {
    std::optional<int64_t> user_bytes;
    std::optional<int64_t> total_bytes;
    // The node has one user, who may have the whole total by default.
    bool personal = false;
  };

  struct Callbacks {
    // The job must fail for this reason, and its shepherd must drop the rest of its output.
    std::function<void(JobId, const Error&)> cut_off;
    // The shepherd has gone on writing after it was cut off, and must be killed.
    std::function<void(JobId)> kill;
  };

  // `worker` is the thread on which the spools are read and removed.
  SpoolQuota(Loop& loop, Worker& worker, std::string folder, Callbacks callbacks);
  SpoolQuota(const SpoolQuota&) = delete;

  void set_limits(const Limits& limits);
  // Counts the folder anew, which finds what earlier daemons have left and what has been deleted.
  void recount();

  void watch(JobId job, const std::string& name, uid_t owner, bool is_new) override;
  bool is_whole(JobId job) override;
  void finish(JobId job) override;

  bool is_watched(const std::string& name) const;
  void note_removed(const SpoolEntry& spool);

 private:
  struct Watched {
    // `spool.bytes` is the size that the limits have allowed. The file may be longer.
    SpoolEntry spool;
    Fd file;
    // Set once the job is cut off: when its shepherd must have stopped writing.
    std::optional<int64_t> quiet_ns;
    // The time and the file's size at the last check since the job was cut off.
    int64_t seen_ns = 0;
    uint64_t seen_bytes = 0;
  };
  // How much a spool may still grow, the limit that bounds it, and whether that is the user's
  // limit.
  struct Room {
    int64_t bytes = 0;
    int64_t limit_bytes = 0;
    bool is_users = false;
  };

  void charge(const SpoolEntry& spool, int64_t sign);
  void handle_spool_listing(const std::vector<SpoolEntry>& found);
  void measure_disk();
  Room room_for(uid_t user, bool with_reserve) const;
  void check(JobId job, Watched& watched);
  void check_all();
  void schedule();

  Loop& loop_;
  Worker& worker_;
  std::string folder_;
  Callbacks callbacks_;
  Limits limits_;
  // What the spools take of their disk, and what is free there.
  int64_t disk_bytes_ = 0;
  int64_t total_bytes_ = 0;
  std::map<uid_t, int64_t> bytes_by_user_;
  std::map<JobId, Watched> watched_;
  // Set while the folder is being counted: the spools that have been finished meanwhile, whose
  // sizes that count may have wrong.
  std::optional<std::vector<SpoolEntry>> finished_;
  bool wants_recount_ = false;
  int64_t next_check_ns_ = kNever;
  Timer timer_;
};

}  // namespace rankd
