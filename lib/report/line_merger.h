#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lib/report/output_pattern.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

enum class TagStyle {
  kNone,
  kOpenMpi,  // "[1,0]<stdout>:"
  kHydra,    // "[0] "
  kPattern,
};

struct LineStyle {
  TagStyle tag = TagStyle::kNone;
  // "2030-01-31T12:00:00.000Z " goes before the tag.
  bool timestamp = false;
  // The ranks' stderr goes to stdout.
  bool merge_streams = false;
  // For TagStyle::kPattern, in the form of output_pattern.h.
  std::string pattern;
};

// Turns the ranks' output into the bytes of one stdout and one stderr, in which no line holds text
// of two ranks and a prefix is only ever at the start of a line. It adds a newline only where
// another rank writes into an open line, holds nothing back, and does no I/O of its own.
class LineMerger {
 public:
  // The bytes last only for the call.
  using Sink = std::function<void(v1::Stream stream, std::string_view bytes)>;

  // With `same_file`, as on a terminal, a line that is open on one stream is open on both.
  LineMerger(LineStyle style, bool same_file, Sink sink);

  // Needed before the first chunk, where the tag is a pattern. `job` must outlive the merger.
  void describe_job(const PatternFacts& job) { job_ = &job; }

  // Without a prefix, the sink gets the chunk's own bytes.
  void write(const v1::Output& chunk) { write(chunk, chunk.data()); }
  // For a chunk whose data lies elsewhere.
  void write(const v1::Output& chunk, std::string_view data);

  // Ends a line that a rank has left open on stderr, so that the caller's message starts its own.
  void close_line();

 private:
  std::optional<uint32_t>& open_line(v1::Stream stream);
  std::string prefix_for(const v1::Output& chunk) const;
  void write_prefixed(const std::string& prefix, std::string_view data, v1::Stream stream,
                      bool at_line_start);

  LineStyle style_;
  bool same_file_;
  Sink sink_;
  const PatternFacts* job_ = nullptr;
  // For each file, the rank whose line is open.
  std::array<std::optional<uint32_t>, 2> open_lines_;
  std::string buffer_;
};

}  // namespace rankd
