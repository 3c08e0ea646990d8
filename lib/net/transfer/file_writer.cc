#include "lib/net/transfer/file_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "lib/base/core/time.h"
#include "lib/base/os/files.h"

namespace rankd {

Result<> FileWriter::write(const wire::FilePiece& piece) {
  if (!piece.failure().empty()) return fail("{}", piece.failure());
  if (!piece.path().empty()) RANKD_TRY(begin_file(piece));
  if (!file_ || piece.last()) return {};
  Result<> written = append(piece);
  if (!written) file_ = Fd();
  return written;
}

bool FileWriter::stays_inside(const std::filesystem::path& name) const {
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : name) {
    so_far /= part;
    if (part == ".." || part == "." || part == "/" || links_.contains(so_far)) return false;
  }
  return !name.native().contains('\0');
}

Result<> FileWriter::begin_file(const wire::FilePiece& piece) {
  file_ = Fd();
  hash_.reset();
  name_ = piece.path();
  if (!stays_inside(name_)) return fail("{} {} would be outside {}", noun_, name_, folder_);
  const std::filesystem::path path = folder_ + "/" + name_;
  const mode_t allowed = readers_ == Readers::kAsAtSource && piece.is_public() ? 0777 : 0700;
  RANKD_TRY(make_directories(path.parent_path(), readers_ == Readers::kOwner ? 0700 : 0777));
  if (piece.kind() == wire::FilePiece::KIND_FOLDER) return make_directories(path, allowed);
  if (piece.kind() == wire::FilePiece::KIND_LINK) {
    links_.insert(name_);
    if (symlink(piece.data().c_str(), path.c_str()) == 0) return {};
    return fail_errno("cannot store {} {}", noun_, name_);
  }
  file_ = RANKD_TRY(
      open_file(path, O_WRONLY | O_CREAT | O_EXCL, allowed & (piece.executable() ? 0777 : 0666)));
  return {};
}

Result<> FileWriter::append(const wire::FilePiece& piece) {
  hash_.add(piece.data());
  if (!write_all(file_.get(), piece.data())) return fail_errno("cannot store {} {}", noun_, name_);
  if (piece.checksum().empty()) return {};
  // A job that has waited through an upgrade from release 0.1.0 sends a shorter kind of checksum.
  if (const std::string sum = hash_.bytes();
      piece.checksum().size() == sum.size() && piece.checksum() != sum)
    return fail("{} {} has arrived damaged", noun_, name_);
  // Ignore a failure: some file systems keep no modification time, and the file is complete without
  // it.
  set_modified(file_, piece.modified_ns());
  // A file system may report a lack of space only when the file is closed.
  if (close(file_.release()) != 0) return fail_errno("cannot store {} {}", noun_, name_);
  return {};
}

bool set_modified(const Fd& file, int64_t time_ns) {
  const std::array<timespec, 2> times{
      {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time_ns / kSecond, .tv_nsec = time_ns % kSecond}}};
  return futimens(file.get(), times.data()) == 0;
}

}  // namespace rankd
