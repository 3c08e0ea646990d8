#include "lib/session/attempt/input_copy.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "lib/base/os/surroundings.h"

namespace rankd {
namespace {

constexpr size_t kLargestInputCopy = size_t{1} << 30;

}  // namespace

void InputCopy::append(std::string_view data) {
  if (!kept_ || data.empty()) return;
  kept_ = store(data);
  if (!kept_) file_ = Fd();
  position_ = size_ = kept_ ? size_ + data.size() : 0;
}

Result<> InputCopy::store(std::string_view data) {
  if (size_ + data.size() > kLargestInputCopy) {
    return fail("it has read more than {} GiB from a pipe; give it a file as its input",
                kLargestInputCopy >> 30);
  }
  if (!file_) {
    std::string path = temporary_root() + "/rankrun-input-XXXXXX";
    file_ = Fd(mkostemp(path.data(), O_CLOEXEC));
    if (file_) unlink(path.c_str());
  }
  if (file_ && write_all(file_.get(), data)) return {};
  const int error_number = errno;
  return system_failure(error_number, "its input could not be kept in " + temporary_root());
}

Result<std::string> InputCopy::read(size_t most) {
  std::string data(most, '\0');
  const ssize_t count = pread(file_.get(), data.data(), most, static_cast<off_t>(position_));
  if (count <= 0) return fail_errno("cannot read the kept input again");
  data.resize(count);
  position_ += count;
  return data;
}

}  // namespace rankd
