#include "lib/base/loop/frame.h"

#include <endian.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace rankd {
namespace {

constexpr size_t kSmallestBuffer = 8 << 10;
constexpr size_t kLargestIdleBuffer = 2 << 20;

}  // namespace

std::string frame_header(size_t length) {
  const uint32_t header = htole32(length);
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

void FrameDecoder::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::span<char> room = space();
    const size_t count = bytes.copy(room.data(), room.size());
    filled(count);
    bytes.remove_prefix(count);
  }
}

std::span<char> FrameDecoder::space() {
  const bool was_full = end_ == buffer_.size();
  if (buffered() == 0 && buffer_.size() > kLargestIdleBuffer) std::string().swap(buffer_);
  if (begin_ > 0 && (was_full || buffered() == 0)) {
    std::memmove(buffer_.data(), buffer_.data() + std::min(begin_, buffer_.size()), buffered());
    end_ -= std::exchange(begin_, 0);
  }
  if (buffer_.empty() || (was_full && end_ >= buffer_.size() / 4)) {
    buffer_.resize(std::max(kSmallestBuffer, 2 * buffer_.size()));
  }
  return std::span(buffer_).subspan(end_);
}

Result<std::optional<std::string_view>> FrameDecoder::next() {
  if (buffered() < kFrameHeaderBytes) return std::nullopt;
  uint32_t header = 0;
  std::memcpy(&header, buffer_.data() + begin_, sizeof(header));
  const size_t length = le32toh(header);
  if (length > limit_) return fail("a message of {} bytes is over the limit of {}", length, limit_);
  if (buffered() < kFrameHeaderBytes + length) return std::nullopt;
  const std::string_view frame(buffer_.data() + begin_ + kFrameHeaderBytes, length);
  begin_ += kFrameHeaderBytes + length;
  return frame;
}

}  // namespace rankd
