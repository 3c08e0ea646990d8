#include "lib/net/transfer/folder_copy.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/net/transfer/file_writer.h"

namespace rankd {
namespace {

constexpr int64_t kCopySlice = 50 * kMillisecond;
constexpr size_t kBytesPerCall = 16 << 20;

}  // namespace

FolderCopy::FolderCopy(Loop& loop, FileList list, std::string folder,
                       std::function<void(Result<>)> on_done)
    : list_(std::move(list)),
      folder_(std::move(folder)),
      on_done_(std::move(on_done)),
      timer_(loop, [this] { work(); }) {}

void FolderCopy::start() {
  const Result<> made = list_.failure ? Failure(*list_.failure) : make_directories(folder_, 0700);
  if (made) {
    work();
  } else {
    on_done_(made);
  }
}

void FolderCopy::work() {
  Result<> copied;
  for (const int64_t end_ns = monotonic_ns() + kCopySlice; copied && next_ < list_.files.size();) {
    if (monotonic_ns() > end_ns) {
      timer_.start({});
      return;
    }
    copied = copy_some(list_.files[next_]);
  }
  on_done_(copied);
}

Result<> FolderCopy::copy_some(const ListedFile& file) {
  const std::string path = folder_ + "/" + file.name;
  if (!file.is_regular()) {
    ++next_;
    return make_directories(path, 0700);
  }
  if (!from_) {
    from_ = RANKD_TRY(open_file(file.source, O_RDONLY));
    to_ = RANKD_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, file.permissions));
  }
  const ssize_t count = copy_file_range(from_.get(), nullptr, to_.get(), nullptr, kBytesPerCall, 0);
  if (count > 0) return {};
  if (count < 0 || !set_modified(to_, file.modified_ns) || close(to_.release()) != 0)
    return fail_errno("cannot copy {}", file.name);
  from_ = Fd();
  ++next_;
  return {};
}

}  // namespace rankd
