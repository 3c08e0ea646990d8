#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/loop/worker.h"
#include "rankd/wire/records.pb.h"

namespace rankd {

// Appends a line of JSON for each ended job, on a thread of its own. The store keeps each line
// until it is on this disk, so a crash loses none. The file is opened anew for each write, and so
// may be rotated at any time. It must last until the process exits.
class AccountingFile {
 public:
  // `unwritten` is from the store, and some of it may have been written after all. `on_written` is
  // called on the loop.
  AccountingFile(Loop& loop, std::string path, std::vector<wire::Account> unwritten,
                 std::function<void(std::vector<JobId>)> on_written);

  void add(const wire::Account& line);
  // Writes to this file from now on, and makes it if it is missing.
  void reopen(std::string path);

 private:
  void write();

  Loop& loop_;
  std::string path_;
  std::function<void(std::vector<JobId>)> on_written_;
  std::vector<wire::Account> waiting_;
  // Whether the end of the file may have some of what is waiting.
  bool in_doubt_ = true;
  bool busy_ = false;
  bool has_complained_ = false;
  Timer timer_;
  Worker worker_;
};

}  // namespace rankd
