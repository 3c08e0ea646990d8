#include "lib/net/transfer/stream_hash.h"

// Compiled in, so that no launch has to load one more library.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rankd {

struct StreamHash::State {
  XXH3_state_t xxh3{};
};

StreamHash::StreamHash() : state_(std::make_unique<State>()) { reset(); }

StreamHash::~StreamHash() = default;

void StreamHash::reset() { XXH3_128bits_reset(&state_->xxh3); }

void StreamHash::add(std::string_view bytes) {
  XXH3_128bits_update(&state_->xxh3, bytes.data(), bytes.size());
}

std::string StreamHash::bytes() const {
  XXH128_canonical_t sum;
  XXH128_canonicalFromHash(&sum, XXH3_128bits_digest(&state_->xxh3));
  return {std::begin(sum.digest), std::end(sum.digest)};
}

}  // namespace rankd
