#include "lib/node/supervise/gpu_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <string_view>

namespace rankd {
namespace {

// udev sets a device file's owner and mode after the kernel has made it.
constexpr uint32_t kFileChanges = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB;
// A driver may describe a GPU only some time after it has made the device file.
constexpr std::chrono::seconds kDriverSettleTime(2);
// Where the kernel gives no events, such as when the user has used up inotify's instances.
constexpr std::chrono::seconds kGpuPollGap(10);

bool may_be_gpu(std::string_view file) {
  return file.starts_with("nvidia") || file.starts_with("renderD") || file == "dri" ||
         file == "kfd";
}

// Returns whether /dev is watched. /dev/dri may not be there yet.
bool watch_device_folders(const Fd& events) {
  const bool is_watched = inotify_add_watch(events.get(), "/dev", kFileChanges) >= 0;
  inotify_add_watch(events.get(), "/dev/dri", kFileChanges);
  return is_watched;
}

}  // namespace

GpuWatch::GpuWatch(Loop& loop, std::function<void()> on_change)
    : on_change_(std::move(on_change)), recheck_(loop, [this] { check(); }) {
  Fd events(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (events && watch_device_folders(events)) {
    events_.emplace(loop, std::move(events), [this] { handle_events(); });
  } else {
    recheck_.repeat(kGpuPollGap);
  }
  known_ = find_gpus();
}

void GpuWatch::handle_events() {
  bool concerns_gpus = false;
  std::array<char, 4096> block;
  for (ssize_t size = 0; (size = read(events_->fd().get(), block.data(), block.size())) > 0;) {
    inotify_event event{};
    for (size_t at = 0; at < static_cast<size_t>(size); at += sizeof(event) + event.len) {
      std::memcpy(&event, &block[at], sizeof(event));
      // An event without a name may say that others were lost.
      concerns_gpus = concerns_gpus || event.len == 0 || may_be_gpu(&block[at + sizeof(event)]);
    }
  }
  if (!concerns_gpus) return;
  watch_device_folders(events_->fd());
  check();
  recheck_.start(kDriverSettleTime);
}

void GpuWatch::check() {
  std::vector<GpuDevice> found = find_gpus();
  if (found == known_) return;
  known_ = std::move(found);
  on_change_();
}

}  // namespace rankd
