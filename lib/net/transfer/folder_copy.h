#pragma once

#include <functional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/net/transfer/file_list.h"

namespace rankd {

// Copies listed files and folders, with their dates, into a new private folder on the same file
// system. It runs on the loop's thread in short slices, so the loop stays responsive. The copies
// share blocks with the originals if the file system supports that.
class FolderCopy {
 public:
  // `on_done` is called once, perhaps before start() returns.
  FolderCopy(Loop& loop, FileList list, std::string folder, std::function<void(Result<>)> on_done);

  void start();

 private:
  void work();
  Result<> copy_some(const ListedFile& file);

  FileList list_;
  std::string folder_;
  std::function<void(Result<>)> on_done_;
  size_t next_ = 0;
  Fd from_;
  Fd to_;
  Timer timer_;
};

}  // namespace rankd
