// Messages on a byte stream: a 4-byte little-endian length, then that many bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr size_t kFrameHeaderBytes = 4;
// Room for the plan of 4 million ranks, each with a binding of its own.
inline constexpr size_t kMaxFrameBytes = size_t{256} << 20;

std::string frame_header(size_t length);

// Serializes a Protocol Buffers message as one frame.
std::string encode_frame(const auto& message) {
  std::string frame = frame_header(message.ByteSizeLong());
  // Serializing fails only above 2 GiB, and every receiver then rejects the length in the header.
  std::ignore = message.AppendToString(&frame);
  return frame;
}

bool decode_message(auto& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

// Cuts a byte stream into frames. The buffer grows with the bytes that arrive, so a header with a
// huge length cannot make it allocate memory.
class FrameDecoder {
 public:
  explicit FrameDecoder(size_t limit = kMaxFrameBytes) : limit_(limit) {}

  void feed(std::string_view bytes);
  // To read without a copy, fill the start of space(), and pass the number of bytes to filled().
  std::span<char> space();
  void filled(size_t count) { end_ += count; }

  // The next whole frame, valid until more bytes are added. Fails on a frame over the limit.
  Result<std::optional<std::string_view>> next();
  // How many bytes have been added that next() has not returned.
  size_t buffered() const { return end_ - begin_; }

 private:
  size_t limit_;
  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace rankd
