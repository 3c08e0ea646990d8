#include "lib/report/line_merger.h"

#include <utility>

#include "lib/report/wording.h"

namespace rankd {
namespace {

// Prefixes make a chunk of empty lines many times larger, so the result is written in parts of this
// size.
constexpr size_t kBufferBytes = 256 << 10;

}  // namespace

LineMerger::LineMerger(LineStyle style, bool same_file, Sink sink)
    : style_(std::move(style)), same_file_(same_file), sink_(std::move(sink)) {}

bool LineMerger::write(const v1::Output& chunk, std::string_view data) {
  File& file = file_of(destination(chunk.stream()));
  const std::pair source(chunk.rank(), chunk.stream());
  if (file.watched) {
    emit(chunk, data);
    return true;
  }
  if (file.prompted && file.open_line == chunk.rank() && !unfinished_.contains(source)) {
    emit(chunk, data);
    if (!chunk.unfinished() || !file.open_line) end_prompt(file);
    return true;
  }
  if (!chunk.unfinished() && !unfinished_.contains(source)) return write_finished(chunk, data);

  const auto [entry, is_new] = unfinished_.try_emplace(source, chunk);
  if (is_new) entry->second.clear_data();
  entry->second.mutable_data()->append(data);
  held_bytes_ += data.size();
  const bool is_prompt =
      chunk.unfinished() && !file.prompted && prompting_.contains(Rank(chunk.rank()));
  if (chunk.unfinished() && !is_prompt && entry->second.data().size() < kLongestLine &&
      held_bytes_ <= kMostHeldBytes) {
    return false;
  }
  const v1::Output line = drain_unfinished(chunk.rank(), chunk.stream());
  const bool written = write_finished(line, line.data());
  if (is_prompt) file.prompted = file.open_line == chunk.rank();
  return written;
}

bool LineMerger::write_finished(const v1::Output& chunk, std::string_view data) {
  File& file = file_of(destination(chunk.stream()));
  if (!file.prompted) {
    emit(chunk, data);
    return true;
  }
  file.waiting.emplace_back(chunk).set_data(data.data(), data.size());
  held_bytes_ += sizeof(v1::Output) + data.size();
  if (held_bytes_ > kMostHeldBytes) end_prompt(file);
  return false;
}

void LineMerger::end_prompt(File& file) {
  file.prompted = false;
  for (const v1::Output& chunk : std::exchange(file.waiting, {})) {
    held_bytes_ -= sizeof(v1::Output) + chunk.data().size();
    emit(chunk, chunk.data());
  }
  // Another rank's prompt may have waited for this one.
  for (const auto& [source, held] : unfinished_) {
    if (!prompting_.contains(Rank(held.rank())) || &file_of(destination(held.stream())) != &file) {
      continue;
    }
    const v1::Output prompt = drain_unfinished(held.rank(), held.stream());
    emit(prompt, prompt.data());
    file.prompted = file.open_line == prompt.rank();
    return;
  }
}

v1::Output LineMerger::drain_unfinished(uint32_t rank, v1::Stream stream) {
  v1::Output line = std::move(unfinished_.extract({rank, stream}).mapped());
  held_bytes_ -= line.data().size();
  return line;
}

void LineMerger::end_lines(const RankSet& ranks) {
  std::vector<std::pair<uint32_t, v1::Stream>> ended;
  for (const auto& [source, held] : unfinished_) {
    if (ranks.contains(Rank(held.rank()))) ended.push_back(source);
  }
  std::vector<v1::Output> lines;
  lines.reserve(ended.size());
  for (const auto& [rank, stream] : ended) lines.push_back(drain_unfinished(rank, stream));
  for (File& file : files_) {
    if (file.prompted && ranks.contains(Rank(*file.open_line))) end_prompt(file);
  }
  for (const v1::Output& line : lines) write_finished(line, line.data());
}

void LineMerger::end_all_lines() {
  RankSet all;
  all.insert(Rank(0), Rank(INT32_MAX));
  end_lines(all);
}

void LineMerger::emit(const v1::Output& chunk, std::string_view data) {
  if (data.empty()) return;
  const v1::Stream stream = destination(chunk.stream());
  std::optional<uint32_t>& open = file_of(stream).open_line;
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
  File& file = file_of(v1::STREAM_STDERR);
  while (file.prompted) end_prompt(file);
  if (std::exchange(file.open_line, std::nullopt)) sink_(v1::STREAM_STDERR, "\n");
}

v1::Stream LineMerger::destination(v1::Stream stream) const {
  return style_.merge_streams ? v1::STREAM_STDOUT : stream;
}

LineMerger::File& LineMerger::file_of(v1::Stream stream) {
  return files_[same_file_ || stream == v1::STREAM_STDOUT ? 0 : 1];
}

std::string LineMerger::prefix_for(const v1::Output& chunk) const {
  std::string prefix = style_.timestamp ? utc_time(chunk.time_ns(), 3) + " " : "";
  if (style_.tag == TagStyle::kOpenMpi) {
    // Under mpirun the first number is 1 for every launch, and scripts match it.
    prefix += fmt::format("[{},{}]<{}>:", style_.task.value_or(1), chunk.rank(),
                          chunk.stream() == v1::STREAM_STDOUT ? "stdout" : "stderr");
  } else if (style_.tag == TagStyle::kHydra) {
    prefix += style_.task ? fmt::format("[{},{}] ", *style_.task, chunk.rank())
                          : fmt::format("[{}] ", chunk.rank());
  } else if (style_.tag == TagStyle::kPattern) {
    if (style_.task) prefix += fmt::format("[{}] ", *style_.task);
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
