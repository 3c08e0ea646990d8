#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace rankd {

// The 128-bit XXH3 hash of a file's content, which takes a fraction of the time of copying it.
class StreamHash {
 public:
  StreamHash();
  StreamHash(const StreamHash&) = delete;
  ~StreamHash();

  void reset();
  void add(std::string_view bytes);
  std::string bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rankd
