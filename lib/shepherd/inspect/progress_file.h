#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace rankd {

// Counts the changes of a file's identity, size or times. The file need not exist. A thread of its
// own looks at the file, and nothing ever waits for that thread, because a file server that hangs
// is one of the reasons why a job stops making progress.
class ProgressFile {
 public:
  ProgressFile(std::string path, std::chrono::milliseconds gap);

  uint64_t changes() const { return *changes_; }

 private:
  std::shared_ptr<std::atomic<uint64_t>> changes_ = std::make_shared<std::atomic<uint64_t>>(0);
};

}  // namespace rankd
