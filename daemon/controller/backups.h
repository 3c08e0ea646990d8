#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/loop/worker.h"
#include "lib/service/config/config.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Makes a copy of the store on a thread of its own, and gives it out in pieces. There is one at a
// time, in the state folder, and it has no name there once it is made. It must last until the
// process exits.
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
  // A client that has gone must not keep the room on the disk.
  Timer expiry_;
  Worker worker_;
};

}  // namespace rankd
