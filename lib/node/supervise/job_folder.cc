#include "lib/node/supervise/job_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/unix_socket.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {

Result<JobFolder::Files> JobFolder::create(const Credentials& user) const {
  const std::string theirs = path_ + kUserSubfolder;
  const bool for_another = user.uid != geteuid();
  Files files;
  files.lock = RANKD_TRY(make_run_folder(path_));
  if (mkdir(theirs.c_str(), 0700) != 0 ||
      (for_another &&
       (chmod(path_.c_str(), 0711) != 0 || chown(theirs.c_str(), user.uid, user.gid) != 0))) {
    return fail_errno("cannot make the job folder {}", path_);
  }
  constexpr int kFlags = O_WRONLY | O_CREAT | O_EXCL | O_APPEND;
  files.listener = RANKD_TRY(listen_unix(socket_path(), 0600));
  files.journal = RANKD_TRY(open_file(path_ + "/journal", kFlags));
  files.spool = RANKD_TRY(open_file(spool_path(), kFlags));
  return files;
}

void JobFolder::forget_job() const { unlink((path_ + "/launch").c_str()); }

// The order matters: a later daemon must never pair the next job with this job's reports.
bool JobFolder::reuse() const {
  forget_job();
  return truncate((path_ + "/journal").c_str(), 0) == 0;
}

void JobFolder::remove() const {
  forget_job();
  for (const char* name : {"/launch.new", "/journal", "/spool", "/socket"}) {
    unlink((path_ + name).c_str());
  }
  const std::string theirs = path_ + kUserSubfolder;
  struct stat status{};
  if (rmdir(theirs.c_str()) != 0 && lstat(theirs.c_str(), &status) == 0 &&
      status.st_uid == geteuid()) {
    remove_tree(theirs);
  }
  rmdir(path_.c_str());
}

Result<> JobFolder::write_job(wire::JobFile job) const {
  job.set_format(kJobFolderFormat);
  return replace_file(path_ + "/launch", job.SerializeAsString());
}

Result<wire::JobFile> JobFolder::read_job() const {
  const std::string path = path_ + "/launch";
  wire::JobFile job;
  if (!job.ParseFromString(RANKD_TRY(read_file(path))) || job.format() == 0) {
    return fail_as(ErrorKind::kSystem, "{} is damaged", path);
  }
  if (job.format() > kJobFolderFormat) {
    return fail_as(ErrorKind::kConflict,
                   "{} has format {}, from a newer release; this one reads {}", path, job.format(),
                   kJobFolderFormat);
  }
  return job;
}

bool JobFolder::has_begun() const {
  struct stat status{};
  return stat((path_ + "/journal").c_str(), &status) != 0 || status.st_size > 0;
}

Journal JobFolder::read_journal() const {
  const Result<std::string> bytes = read_file(path_ + "/journal", 16 << 20);
  return bytes ? decode_journal(*bytes) : Journal{.damaged = true};
}

}  // namespace rankd
