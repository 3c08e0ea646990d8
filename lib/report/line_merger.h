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

// Turns the ranks' output into the bytes of one stdout and one stderr, in which no line holds text
// of two ranks and a prefix is only ever at the start of a line. It does no I/O of its own.
//
// What it does with a line that a rank has left unfinished depends on who reads:
// - A person sees it at once, and gets a newline after it if another rank writes.
// - In a file or a pipe, it is held back until it is whole.
// - Unless it may be a prompt. Then it is written at once, and the other ranks' lines are held back
//   until it is whole.
class LineMerger {
 public:
  // An unfinished line that is longer, or that would take the held bytes past their limit, is
  // written as it is.
  static constexpr size_t kLongestLine = 1 << 20;
  static constexpr size_t kMostHeldBytes = 32 << 20;

  // Takes the merged output. The bytes are valid only during the call.
  using Sink = std::function<void(v1::Stream stream, std::string_view bytes)>;

  // With `same_file`, as on a terminal, a line that is open on one stream is open on both.
  LineMerger(LineStyle style, bool same_file, Sink sink);

  // Needed before the first chunk, where the tag is a pattern. `job` must outlive the merger.
  void describe_job(const PatternFacts& job) { job_ = &job; }
  // Says that the stream goes to a terminal, where a person may be watching.
  void set_watched(v1::Stream stream) { file_of(stream).watched = true; }
  // The ranks whose unfinished lines may be prompts.
  void set_prompting_ranks(RankSet ranks) { prompting_ = std::move(ranks); }

  // Returns false if the chunk is held back. Without a prefix, the sink gets the chunk's own bytes.
  bool write(const v1::Output& chunk) { return write(chunk, chunk.data()); }
  // The same for a chunk whose bytes are in `data` and not in the message.
  bool write(const v1::Output& chunk, std::string_view data);
  // These ranks will write no more, so nothing waits for the ends of their lines.
  void end_lines(const RankSet& ranks);
  void end_all_lines();
  // Ends a line that a rank has left open on stderr, so that the caller's message starts its own.
  void close_line();

 private:
  struct File {
    bool watched = false;
    // The rank whose line is open.
    std::optional<uint32_t> open_line;
    // That line is a prompt, and these chunks of other ranks wait for its end.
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
