#include "lib/report/line_merger.h"

#include <utility>

#include "lib/report/wording.h"

namespace rankd {
namespace {

// A chunk of empty lines grows many times over, so it leaves in parts.
constexpr size_t kBufferBytes = 256 << 10;

}  // namespace

LineMerger::LineMerger(LineStyle style, bool same_file, Sink sink)
    : style_(std::move(style)), same_file_(same_file), sink_(std::move(sink)) {}

void LineMerger::write(const v1::Output& chunk, std::string_view data) {
  if (data.empty()) return;
  const v1::Stream stream = style_.merge_streams ? v1::STREAM_STDOUT : chunk.stream();
  std::optional<uint32_t>& open = open_line(stream);
  const bool continues = open == chunk.rank();
  if (open && !continues) sink_(stream, "\n");
  open = data.ends_with('\n') ? std::nullopt : std::optional(chunk.rank());

  if (style_.tag == TagStyle::kNone && !style_.timestamp) {
    sink_(stream, data);
  } else {
    write_prefixed(prefix_for(chunk), data, stream, !continues);
  }
}

void LineMerger::close_line() {
  if (std::exchange(open_line(v1::STREAM_STDERR), std::nullopt)) sink_(v1::STREAM_STDERR, "\n");
}

std::optional<uint32_t>& LineMerger::open_line(v1::Stream stream) {
  return open_lines_[same_file_ || stream == v1::STREAM_STDOUT ? 0 : 1];
}

std::string LineMerger::prefix_for(const v1::Output& chunk) const {
  std::string prefix = style_.timestamp ? utc_time(chunk.time_ns(), 3) + " " : "";
  if (style_.tag == TagStyle::kOpenMpi) {
    // Under mpirun the first number is 1 for every launch, and scripts match it.
    prefix += fmt::format("[1,{}]<{}>:", chunk.rank(),
                          chunk.stream() == v1::STREAM_STDOUT ? "stdout" : "stderr");
  } else if (style_.tag == TagStyle::kHydra) {
    prefix += fmt::format("[{}] ", chunk.rank());
  } else if (style_.tag == TagStyle::kPattern) {
    prefix += fill_pattern(style_.pattern, *job_, chunk);
  }
  return prefix;
}

void LineMerger::write_prefixed(const std::string& prefix, std::string_view data, v1::Stream stream,
                                bool at_line_start) {
  for (std::string_view rest = data; !rest.empty();) {
    const size_t newline = rest.find('\n');
    const size_t length = newline == std::string_view::npos ? rest.size() : newline + 1;
    if (std::exchange(at_line_start, true)) buffer_ += prefix;
    buffer_ += rest.substr(0, length);
    rest.remove_prefix(length);
    if (rest.empty() || buffer_.size() >= kBufferBytes) {
      sink_(stream, buffer_);
      buffer_.clear();
    }
  }
}

}  // namespace rankd
