#include "lib/shepherd/ranks/input.h"

#include <unistd.h>

#include <algorithm>

#include "lib/model/job/window.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {

Result<Fd> InputFeeder::open(uint32_t local) {
  FdPair ends = RANKD_TRY(make_pipe());
  add_reader(local, std::move(ends.write));
  return std::move(ends.read);
}

void InputFeeder::attach_terminal(uint32_t local, Fd master) {
  add_reader(local, std::move(master)).is_terminal = true;
}

InputFeeder::Reader& InputFeeder::add_reader(uint32_t local, Fd fd) {
  Reader& reader = readers_[local];
  reader.watch.emplace(loop_, std::move(fd), [this, local, &reader] {
    if (!feed(reader)) readers_.erase(local);
    drop_taken();
  });
  reader.watch->wait_for(false, false);
  return reader;
}

void InputFeeder::close(uint32_t local) {
  if (readers_.erase(local) > 0) drop_taken();
}

void InputFeeder::handle_message(std::string message) {
  if (v1::WindowSize size; message.front() == kInputWindow) {
    if (size.ParseFromString(message.substr(1)) && !readers_.empty())
      set_window(readers_.begin()->second.watch->fd().get(), to_window(size));
    on_consumed_(message.size());
    return;
  }
  messages_.push_back(std::move(message));
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    entry = feed(entry->second) ? std::next(entry) : readers_.erase(entry);
  }
  drop_taken();
}

bool InputFeeder::feed(Reader& reader) {
  while (reader.message < first_message_ + messages_.size()) {
    const std::string_view message = messages_[reader.message - first_message_];
    // A terminal cannot be closed in one direction.
    const bool is_end = message.front() != kInputData;
    if (is_end && !reader.is_terminal) return false;
    const std::string_view rest =
        (is_end ? kTerminalEndOfFile : message.substr(1)).substr(reader.offset);
    const ssize_t count = write(reader.watch->fd().get(), rest.data(), rest.size());
    if (count < 0) {
      if (errno != EAGAIN && errno != EINTR) return false;
      reader.watch->wait_for(false, true);
      return true;
    }
    reader.offset += count;
    if (static_cast<size_t>(count) == rest.size()) {
      ++reader.message;
      reader.offset = 0;
    }
  }
  reader.watch->wait_for(false, false);
  return true;
}

void InputFeeder::drop_taken() {
  uint64_t slowest = first_message_ + messages_.size();
  for (const auto& [local, reader] : readers_) slowest = std::min(slowest, reader.message);
  for (; first_message_ < slowest; ++first_message_) {
    on_consumed_(messages_.front().size());
    messages_.pop_front();
  }
}

}  // namespace rankd
