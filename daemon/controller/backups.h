#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/loop/worker.h"
#include "lib/service/config/config.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Makes a copy of the store on a thread of its own, and gives the copy out in pieces. There is one
// copy at a time. Its file is in the state folder, and is unlinked once the copy is complete. This
// object must last until the process exits.
class Backups {
 public:
  Backups(Loop& loop, const ControllerConfig& config);

  Result<wire::BackupPiece> read(const wire::BackupRequest& request);

 private:
  std::string path() const { return config_.state_dir + "/backup.new"; }
  void remove_files() const;
  void begin();

  Loop& loop_;
  const ControllerConfig& config_;
  uint64_t ticket_ = 0;
  bool is_copying_ = false;
  std::optional<Result<Fd>> copy_;
  // Drops a copy that is no longer being read, to free its room on the disk.
  Timer expiry_;
  Worker worker_;
};

}  // namespace rankd
