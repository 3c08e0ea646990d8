#include "daemon/controller/backups.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/controller/store_access.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

constexpr size_t kBackupPieceBytes = 1 << 20;
constexpr std::chrono::minutes kBackupKept(1);

}  // namespace

Backups::Backups(Loop& loop, const ControllerConfig& config)
    : loop_(loop), config_(config), expiry_(loop, [this] { copy_.reset(); }) {
  remove_files();
}

void Backups::remove_files() const {
  for (const char* suffix : {"", "-journal"}) unlink((path() + suffix).c_str());
}

void Backups::begin() {
  // No ticket of an earlier run of the daemon is this.
  ticket_ = wall_ns();
  is_copying_ = true;
  copy_.reset();
  worker_.post([this] {
    const Result<> made = back_up_store(config_, path());
    Result<Fd> file = made ? open_file(path(), O_RDONLY) : Failure(made.error());
    remove_files();
    loop_.post([this, file = std::move(file)]() mutable {
      is_copying_ = false;
      copy_ = std::move(file);
      expiry_.start(kBackupKept);
    });
  });
}

Result<wire::BackupPiece> Backups::read(const wire::BackupRequest& request) {
  if (request.ticket() == 0 && is_copying_)
    return fail_as(ErrorKind::kConflict, "another backup is being made");
  if (request.ticket() == 0) {
    begin();
  } else if (request.ticket() != ticket_ || (!is_copying_ && !copy_)) {
    return fail_as(ErrorKind::kConflict, "the controller no longer has this backup; try again");
  }
  wire::BackupPiece piece;
  piece.set_ticket(ticket_);
  if (is_copying_) return piece;
  if (!*copy_) return Failure(copy_->error());
  std::string& data = *piece.mutable_data();
  data.resize(kBackupPieceBytes);
  const ssize_t count =
      pread((*copy_)->get(), data.data(), data.size(), static_cast<off_t>(request.offset()));
  if (count < 0) return fail_errno("cannot read the backup");
  data.resize(count);
  piece.set_last(count == 0);
  expiry_.start(count == 0 ? std::chrono::milliseconds() : kBackupKept);
  return piece;
}

}  // namespace rankd
