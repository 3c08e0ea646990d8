#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/unwind/python_layout.h"
#include "daemon/unwind/unwinder.h"

namespace rankd {

// One thread's calls in Python.
struct PythonCalls {
  // The path of the program or library that holds the interpreter. Empty if the process has none.
  std::string interpreter;
  // Outermost first.
  std::vector<v1::Frame> frames;
  // Why the frames cannot be read, or empty.
  std::string obstacle;
};

// Reads the Python stacks of one stopped process from its memory, and runs no code in it. The
// memory may hold anything, so every length and chain is bounded. The request must outlive this.
class PythonStacks {
 public:
  PythonStacks(const wire::UnwindRequest::Process& process, const Unwinder& unwinder);

  PythonCalls calls_of(const wire::UnwindRequest::Thread& thread) const;

 private:
  // Both give zeros for memory that cannot be read.
  std::string bytes_at(uint64_t address, size_t size) const;
  template <typename Number = uint64_t>
  Number number_at(uint64_t address) const;

  uint64_t find_thread_state(const wire::UnwindRequest::Thread& thread) const;
  std::optional<v1::Frame> read_frame(uint64_t frame) const;
  std::string read_string(uint64_t object) const;

  int memory_fd_;
  std::string interpreter_;
  uint64_t runtime_ = 0;
  Result<PythonLayout> layout_;
};

}  // namespace rankd
