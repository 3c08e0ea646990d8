#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lib/base/loop/worker.h"
#include "lib/controller/logic/store.h"
#include "lib/controller/store/accounting_writer.h"

namespace rankd {

// Appends one line of JSON for each ended job to the accounting file, on a thread of its own. The
// store keeps each line until the line is on this disk, so a crash loses none. The file is opened
// anew for each write, and so may be rotated at any time. This object must last until the process
// exits.
//
// A standby may have a file of its own, and could not tell whether a line has reached this
// controller's file. So where there can be a standby, lines are claimed for one file in the store
// before they are written. A line that is claimed for another file is left to that file's
// controller.
class AccountingFile {
 public:
  // Both are called on the loop.
  struct Callbacks {
    // Adds claims, or the jobs that have been written, to the next commit.
    std::function<void(Changes)> commit;
    std::function<Result<std::vector<UnwrittenAccount>>()> load_unwritten;
  };

  // `epoch` is 0 where there can be no standby.
  AccountingFile(Loop& loop, std::string path, uint64_t epoch, const StoredState& state,
                 Callbacks callbacks);

  void add(const wire::Account& line);
  // Writes to this file from now on, and makes it if it is missing.
  void reopen(std::string path);
  // Call it once changes that have claims are committed.
  void note_claims_committed() { append(); }

 private:
  void write();
  void claim();
  void append();
  void retry_after(const Error& error);
  void adopt_abandoned_lines();

  Loop& loop_;
  std::string path_;
  uint64_t epoch_;
  Callbacks callbacks_;
  // Only the worker's thread uses the writer.
  AccountingWriter writer_;
  // As in AccountClaim::file.
  std::string name_;
  // The stored lines that have a claim. They wait here until this file's name is known, which shows
  // whose claim it is.
  std::vector<UnwrittenAccount> inherited_;
  // The lines that are yet to be claimed, and those that are being written.
  std::vector<wire::Account> waiting_;
  std::vector<wire::Account> claimed_;
  bool busy_ = false;
  bool has_complained_ = false;
  Timer timer_;
  Timer adoption_timer_;
  Worker worker_;
};

}  // namespace rankd
