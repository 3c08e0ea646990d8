#include <algorithm>
#include <cstdlib>

#include "lib/base/loop/frame.h"
#include "tests/fuzz/targets.h"

namespace rankd {
namespace {

constexpr size_t kLimit = 20'000;

// The frames that come out, with their headers put back, and whether the stream was then refused.
std::pair<std::string, bool> decode(std::string_view stream, size_t piece) {
  FrameDecoder decoder(kLimit);
  std::string frames;
  for (size_t fed = 0; fed < stream.size();) {
    decoder.feed(stream.substr(fed, piece));
    fed = std::min(fed + piece, stream.size());
    for (auto frame = decoder.next(); !frame || *frame; frame = decoder.next()) {
      if (!frame) return {frames, true};
      frames += frame_header((*frame)->size()).append(**frame);
    }
    if (frames.size() + decoder.buffered() != fed) std::abort();
    if (decoder.buffered() >= kFrameHeaderBytes + kLimit) std::abort();
  }
  return {frames, false};
}

}  // namespace

void fuzz_frames(std::string_view input) {
  // Long enough to make the decoder's buffer move and grow.
  std::string stream;
  while (!input.empty() && stream.size() < 2 * kLimit) stream += input;
  const auto at_once = decode(stream, stream.size());
  if (!stream.starts_with(at_once.first)) std::abort();
  for (const size_t piece : {61 + input.size() % 64, size_t{8191}}) {
    if (decode(stream, piece) != at_once) std::abort();
  }
  if (decode(input, 1) != decode(input, input.size())) std::abort();
}

}  // namespace rankd
