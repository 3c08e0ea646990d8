#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/sets/id_set.h"
#include "lib/report/output_pattern.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

enum class TagStyle {
  kNone,
  kOpenMpi,  // "[1,0]<stdout>:"
  kHydra,    // "[0] "
  kPattern,
};

// How each line of the ranks' output is prefixed.
struct LineStyle {
  TagStyle tag = TagStyle::kNone;
  // "2030-01-31T12:00:00.000Z " goes before the tag.
  bool timestamp = false;
  // The ranks' stderr goes to stdout.
  bool merge_streams = false;
  // For TagStyle::kPattern, in the form of output_pattern.h.
  std::string pattern;
  // In a sweep, every kind of tag names the task too.
  std::optional<uint32_t> task;
};

// Merges the ranks' output into one stdout and one stderr, so that no line mixes the text of two
// ranks and a prefix appears only at the start of a line. It owns the text that is held back, does
// no I/O, and is not thread-safe.
//
// A line that a rank has left unfinished is handled according to its destination:
// - On a terminal it is written at once, and is ended with a newline if another rank writes.
// - In a file or a pipe it is held back until it is whole.
// - If the line may be a prompt, it is written at once even to a file or a pipe, and the other
// ranks'
//   lines are held back until it is whole.
class LineMerger {
 public:
  // An unfinished line is written out as it is if it grows beyond kLongestLine, or if the held
  // lines together would exceed kMostHeldBytes.
  static constexpr size_t kLongestLine = 1 << 20;
  static constexpr size_t kMostHeldBytes = 32 << 20;

  // Receives the merged output. The bytes are valid only during the call.
  using Sink = std::function<void(v1::Stream stream, std::string_view bytes)>;

  // `same_file` says that stdout and stderr lead to the same place, as on a terminal. A line that
  // is open on one stream is then open on both.
  LineMerger(LineStyle style, bool same_file, Sink sink);

  // If the tag is a pattern, call this before the first chunk. `job` must outlive the merger.
  void describe_job(const PatternFacts& job) { job_ = &job; }
  // Says that the stream goes to a terminal, where a person may be watching.
  void set_watched(v1::Stream stream) { file_of(stream).watched = true; }
  // The ranks whose unfinished lines may be prompts.
  void set_prompting_ranks(RankSet ranks) { prompting_ = std::move(ranks); }

  // Returns false if the chunk is held back. Without a prefix, the sink gets the chunk's own bytes.
  bool write(const v1::Output& chunk) { return write(chunk, chunk.data()); }
  // The same for a chunk whose bytes are in `data` and not in the message.
  bool write(const v1::Output& chunk, std::string_view data);
  // Says that these ranks will write no more, which releases their unfinished lines.
  void end_lines(const RankSet& ranks);
  void end_all_lines();
  // Ends a line that a rank has left open on stderr, so that the caller's next message starts on a
  // new line.
  void close_line();

 private:
  struct File {
    bool watched = false;
    // The rank whose line is open.
    std::optional<uint32_t> open_line;
    // `prompted` says that the open line is a prompt. Other ranks' chunks then wait in `waiting`.
    bool prompted = false;
    std::vector<v1::Output> waiting;
  };

  v1::Stream destination(v1::Stream stream) const;
  File& file_of(v1::Stream stream);
  bool write_finished(const v1::Output& chunk, std::string_view data);
  void end_prompt(File& file);
  v1::Output drain_unfinished(uint32_t rank, v1::Stream stream);
  void emit(const v1::Output& chunk, std::string_view data);
  std::string prefix_for(const v1::Output& chunk) const;
  void write_prefixed(const std::string& prefix, std::string_view data, v1::Stream stream,
                      bool at_line_start);

  LineStyle style_;
  bool same_file_;
  Sink sink_;
  const PatternFacts* job_ = nullptr;
  RankSet prompting_;
  std::array<File, 2> files_;
  // The starts of lines that are held back, by rank and stream.
  std::map<std::pair<uint32_t, v1::Stream>, v1::Output> unfinished_;
  size_t held_bytes_ = 0;
  std::string buffer_;
};

}  // namespace rankd
