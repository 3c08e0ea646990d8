#include "lib/shepherd/ranks/output.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <cstring>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/terminal.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {
namespace {

constexpr size_t kLongestTail = 4096;
constexpr size_t kDefaultPipeBytes = 64 << 10;
constexpr size_t kReadBytes = 256 << 10;
constexpr size_t kBatchBytes = 128 << 10;
constexpr size_t kLongestLine = 1 << 20;
// The most bytes of incomplete lines that are held, for all ranks together.
constexpr size_t kMostHeldBytes = 24 << 20;
constexpr int64_t kQuiet = 100 * kMillisecond;
constexpr std::chrono::milliseconds kQuietCheck(20);

// A terminal that passes bytes unchanged.
std::optional<FdPair> make_terminal() {
  Result<FdPair> ends = make_pseudo_terminal();
  termios modes{};
  if (!ends || tcgetattr(ends->write.get(), &modes) != 0) return std::nullopt;
  cfmakeraw(&modes);
  tcsetattr(ends->write.get(), TCSANOW, &modes);
  return *std::move(ends);
}

}  // namespace

OutputCollector::OutputCollector(Loop& loop, std::unique_ptr<OutputSink> sink, Callbacks callbacks)
    : loop_(loop),
      sink_(std::move(sink)),
      callbacks_(std::move(callbacks)),
      buffer_(std::make_unique_for_overwrite<char[]>(kReadBytes)),
      quiet_timer_(loop, [this] { release_open_lines(); }) {}

Result<Fd> OutputCollector::open(Rank rank, v1::Stream stream, bool terminal) {
  std::optional<FdPair> ends = terminal ? make_terminal() : std::nullopt;
  // Fall back to a pipe if the machine has run out of terminals. Output is then only less prompt.
  if (!ends) ends = RANKD_TRY(make_pipe());
  add_source(rank, stream, std::move(ends->read));
  return std::move(ends->write);
}

void OutputCollector::attach_terminal(Rank rank, Fd master) {
  add_source(rank, v1::STREAM_STDOUT, std::move(master)).is_interactive = true;
}

OutputCollector::Source& OutputCollector::add_source(Rank rank, v1::Stream stream, Fd fd) {
  Source& source = sources_.emplace_back();
  source.rank = rank;
  source.stream = stream;
  source.watch.emplace(loop_, std::move(fd), [this, &source] { read(source); });
  ++open_count_;
  return source;
}

bool OutputCollector::read(Source& source) {
  do {
    if (!discarding_ && !sink_->has_room()) {
      source.watch->wait_for(false, false);
      source.paused = true;
      paused_.push_back(&source);
      return true;
    }
    const int fd = source.watch->fd().get();
    const ssize_t count = ::read(fd, buffer_.get(), kReadBytes);
    if (count <= 0) {
      if (count == 0 || finishing_ || (errno != EAGAIN && errno != EINTR)) close(source);
      return false;
    }
    // Only ranks that write a lot get a large pipe: a user's pipes share one quota.
    if (static_cast<size_t>(count) >= kDefaultPipeBytes && !std::exchange(source.widened, true)) {
      fcntl(fd, F_SETPIPE_SZ, kReadBytes);
    }
    dropped_ |= discarding_;
    if (!discarding_) handle_data(source, {buffer_.get(), static_cast<size_t>(count)});
  } while (finishing_ && !discarding_);
  return true;
}

void OutputCollector::handle_data(Source& source, std::string_view data) {
  source.last_read_ns = monotonic_ns();
  bytes_read_ += data.size();
  if (source.stream == v1::STREAM_STDERR) {
    std::string& tail = stderr_tails_[source.rank];
    tail += data.substr(data.size() - std::min(data.size(), kLongestTail));
    tail.erase(0, tail.size() - std::min(tail.size(), kLongestTail));
  }
  if (const void* newline = memrchr(data.data(), '\n', data.size())) {
    const size_t whole = static_cast<const char*>(newline) - data.data() + 1;
    emit(source, data.substr(0, whole));
    data.remove_prefix(whole);
  }
  if (data.empty()) return;
  if (source.open_line.empty()) source.opened_ns = source.last_read_ns;
  source.open_line += data;
  held_bytes_ += data.size();
  if (source.open_line.size() >= kLongestLine) emit(source, {});
  if (source.is_interactive || held_bytes_ > kMostHeldBytes) emit(source, {}, true);
  quiet_timer_.start_unless_running(kQuietCheck);
}

void OutputCollector::emit(Source& source, std::string_view tail, bool unfinished) {
  // An empty chunk says that an unfinished line will get no more.
  if (source.open_line.empty() && tail.empty() && (unfinished || !source.left_open)) return;
  source.left_open = unfinished;
  if (batch_.size() + tail.size() > kBatchBytes) flush();
  // What is read in one turn of the loop travels together.
  if (batch_.empty()) loop_.post([this] { flush(); });
  held_bytes_ -= source.open_line.size();
  v1::Output label;
  label.set_rank(source.rank.value);
  label.set_stream(source.stream);
  label.set_time_ns(wall_ns());
  label.set_unfinished(unfinished);
  append_output(batch_, label, Envelope(tail).after(std::exchange(source.open_line, {})));
  if (batch_.size() >= kBatchBytes) flush();
}

std::string OutputCollector::stderr_tail(Rank rank) const {
  const auto found = stderr_tails_.find(rank);
  if (found == stderr_tails_.end()) return {};
  const std::string& tail = found->second;
  const size_t line_end = tail.size() < kLongestTail ? std::string::npos : tail.find('\n');
  return line_end < tail.size() - 1 ? tail.substr(line_end + 1) : tail;
}

void OutputCollector::add_lines(Rank rank, v1::Stream stream, std::string_view text) {
  Source source{.rank = rank, .stream = stream};
  std::string lines(text);
  if (!lines.ends_with('\n')) lines += '\n';
  for (size_t at = 0; at < lines.size(); at += kReadBytes) {
    handle_data(source, std::string_view(lines).substr(at, kReadBytes));
  }
  flush();
}

void OutputCollector::flush() {
  std::string batch = std::exchange(batch_, {});
  if (batch.empty()) return;
  dropped_ |= discarding_;
  if (discarding_) return;
  const Result<> written = sink_->write(std::move(batch));
  if (written) return;
  discarding_ = dropped_ = true;
  callbacks_.on_failure(written.error());
}

void OutputCollector::close(Source& source) {
  emit(source, {});
  source.watch.reset();
  if (--open_count_ == 0) flush();
  callbacks_.on_close();
}

void OutputCollector::release_open_lines() {
  const int64_t now_ns = monotonic_ns();
  for (Source& source : sources_) {
    if (source.open_line.empty() || source.paused || now_ns - source.opened_ns < kQuiet) continue;
    // A progress bar redraws its line and may never be quiet.
    const bool redraws = source.open_line.contains('\r');
    // Read once more first: the rest of the line may be in the pipe if the shepherd was slow.
    if (redraws || (now_ns - source.last_read_ns >= kQuiet && !read(source)))
      emit(source, {}, true);
  }
  if (held_bytes_ > 0) quiet_timer_.start(kQuietCheck);
}

void OutputCollector::resume() {
  // Resume the source that has waited longest first, so that one busy rank cannot starve the
  // others.
  while (!paused_.empty() && (discarding_ || sink_->has_room())) {
    Source& source = *paused_.front();
    paused_.pop_front();
    source.paused = false;
    source.watch->wait_for(true, false);
    read(source);
  }
}

void OutputCollector::discard() {
  discarding_ = true;
  resume();
}

void OutputCollector::finish() {
  finishing_ = true;
  for (Source& source : sources_) {
    if (source.watch && !source.paused) read(source);
  }
  flush();
}

}  // namespace rankd
