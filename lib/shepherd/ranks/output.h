#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/ranks/output_sinks.h"

namespace rankd {

// Reads the ranks' output and passes it to a sink in whole lines. It owns the sink and the reading
// ends of the ranks' streams. Use it only on the loop's thread.
//
// An incomplete line is held until it reaches 1 MiB, or until its rank has been quiet for 100 ms.
// After a quiet spell the line is sent flagged as unfinished, and the receiver decides whether to
// show it yet. While the sink has no room nothing is read, so the ranks block in their own writes.
class OutputCollector {
 public:
  struct Callbacks {
    // Called if the sink fails. From then on output is dropped.
    std::function<void(const Error&)> on_failure;
    // Called each time that one of the ranks' streams has closed.
    std::function<void()> on_close;
  };

  OutputCollector(Loop& loop, std::unique_ptr<OutputSink> sink, Callbacks callbacks);

  OutputSink& sink() { return *sink_; }
  // Makes a pipe, or with `terminal` a pseudo-terminal, and returns the end that the rank writes
  // to.
  Result<Fd> open(Rank rank, v1::Stream stream, bool terminal);
  // Reads the master of an interactive terminal. Incomplete lines from it are not held back.
  void attach_terminal(Rank rank, Fd master);

  // Adds lines that a rank has asked the runtime to write for it.
  void add_lines(Rank rank, v1::Stream stream, std::string_view text);

  // Call this when the sink may have room again, to go on reading.
  void resume();
  // Drops all output, both buffered and future.
  void discard();
  // Call this when no process of the job is left. From then on, a stream with nothing to read is at
  // its end.
  void finish();

  // The last few thousand bytes that the rank has written to stderr.
  std::string stderr_tail(Rank rank) const;
  bool is_discarding() const { return discarding_; }
  uint64_t bytes_read() const { return bytes_read_; }
  // Whether a rank has output waiting for which the sink has no room.
  bool is_blocked() const { return !paused_.empty(); }
  bool any_open() const { return open_count_ > 0; }
  bool is_done() const { return discarding_ || (!any_open() && sink_->is_flushed()); }
  // Whether some of the ranks' output never reached the sink's reader. Valid once is_done().
  bool has_dropped() const { return dropped_ || !sink_->is_flushed(); }

 private:
  struct Source {
    Rank rank;
    v1::Stream stream = v1::STREAM_STDOUT;
    std::optional<FdWatch> watch;
    bool paused = false;
    bool widened = false;
    bool is_interactive = false;
    std::string open_line;
    // The last chunk was marked as unfinished.
    bool left_open = false;
    int64_t opened_ns = 0;
    int64_t last_read_ns = 0;
  };

  Source& add_source(Rank rank, v1::Stream stream, Fd fd);
  // Returns false if there was nothing to read.
  bool read(Source& source);
  void handle_data(Source& source, std::string_view data);
  void emit(Source& source, std::string_view tail, bool unfinished = false);
  void close(Source& source);
  void release_open_lines();
  void flush();

  Loop& loop_;
  std::unique_ptr<OutputSink> sink_;
  Callbacks callbacks_;
  std::deque<Source> sources_;
  std::deque<Source*> paused_;
  std::map<Rank, std::string> stderr_tails_;
  size_t open_count_ = 0;
  size_t held_bytes_ = 0;
  uint64_t bytes_read_ = 0;
  std::unique_ptr<char[]> buffer_;
  std::string batch_;
  bool discarding_ = false;
  bool dropped_ = false;
  bool finishing_ = false;
  Timer quiet_timer_;
};

}  // namespace rankd
