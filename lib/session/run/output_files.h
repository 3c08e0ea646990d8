#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/os/fd.h"
#include "lib/cli/options/invocation.h"
#include "lib/report/line_merger.h"

namespace rankd {

// Writes the ranks' output to the files of an OutputFileRequest, with lines in the same style as on
// stdout. Several ranks may write to one file. Only one thread may use this object, and `job` must
// outlive it.
class OutputFiles {
 public:
  OutputFiles(OutputFileRequest request, LineStyle style, const PatternFacts& job)
      : request_(std::move(request)), style_(std::move(style)), job_(job) {}

  // Call this once the job's ranks are known.
  Result<> prepare();
  bool has_files_for(v1::Stream stream) const { return !pattern_for(stream).empty(); }
  bool forwards(v1::Stream stream) const {
    return request_.also_forwarded || !has_files_for(stream);
  }
  // Gives false if the chunk is held back until its line is whole.
  Result<bool> write(const v1::Output& chunk, std::string_view data);
  // Writes what is held back.
  Result<> finish();

 private:
  struct File {
    // Closed when too many are open, and opened again when it is needed.
    Fd fd;
    std::optional<LineMerger> lines;
    bool has_held = false;
    Result<> written;
  };

  const std::string& pattern_for(v1::Stream stream) const;
  Result<File*> open(const std::string& path);

  OutputFileRequest request_;
  LineStyle style_;
  const PatternFacts& job_;
  std::map<std::string, File> files_;
  size_t open_count_ = 0;
};

}  // namespace rankd
