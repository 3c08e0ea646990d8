#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/base/os/fd.h"
#include "lib/base/os/process.h"
#include "lib/node/supervise/journal.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The format of the files `launch` and `journal`.
inline constexpr uint32_t kJobFolderFormat = 1;

// What a node keeps on disk of one shepherd, and all that rankd needs to find it again:
//
//   launch    a JobFile, once it has a job
//   journal   its reports
//   spool     a detached job's output
//   socket    where it listens
//   tmp/      its PMIx server's files, and the preloaded ones
//
// Only tmp/ is the user's, and the daemon never looks inside it. Nothing is synced: a crash of the
// machine ends the ranks too.
class JobFolder {
 public:
  struct Files {
    // While this lock is open, no other run takes the folder for an abandoned one.
    Fd lock;
    Fd listener;
    Fd journal;
    Fd spool;
  };

  explicit JobFolder(std::string path) : path_(std::move(path)) {}

  // Makes the folder, which must not exist.
  Result<Files> create(const Credentials& user) const;
  // From now on, a daemon that finds the folder takes it for one that never had a job.
  void forget_job() const;
  // Forgets the job and empties the journal, for a shepherd that stays. False if it cannot.
  bool reuse() const;
  // Removes the folder. The folder stays if tmp/ is not empty and belongs to another user than this
  // process's. The call can block for long, on many files or on a file system mounted there.
  void remove() const;

  const std::string& path() const { return path_; }
  std::string socket_path() const { return path_ + "/socket"; }
  std::string spool_path() const { return path_ + "/spool"; }

  Result<> write_job(wire::JobFile job) const;
  // Fails with kNotFound if the folder never had a job.
  Result<wire::JobFile> read_job() const;
  // Whether the shepherd may have started a rank.
  bool has_begun() const;
  Journal read_journal() const;

 private:
  std::string path_;
};

}  // namespace rankd
