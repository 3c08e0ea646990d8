#include "lib/session/run/job_display.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/surroundings.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {
namespace {

std::string with_carriage_returns(std::string_view text) {
  return fmt::to_string(fmt::join(split(text, '\n'), "\r\n"));
}

}  // namespace

JobDisplay::JobDisplay(Loop& loop, const Invocation& run, StandardOutput::OnFailure on_failure)
    : loop_(loop),
      uses_patterns_(run.lines.tag == TagStyle::kPattern || !run.files.empty()),
      output_(loop, std::move(on_failure)),
      merger_(run.lines, output_streams_are_one_file(),
              [this](v1::Stream stream, std::string_view bytes) {
                write(stream == v1::STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes);
              }),
      files_(run.files, run.lines, job_) {
  merger_.describe_job(job_);
  if (isatty(STDOUT_FILENO) != 0) merger_.set_watched(v1::STREAM_STDOUT);
  if (isatty(STDERR_FILENO) != 0) merger_.set_watched(v1::STREAM_STDERR);
  if (!run.reports.document) return;
  document_.emplace(*run.reports.document,
                    [this](std::string_view bytes) { write(STDOUT_FILENO, bytes); });
}

void JobDisplay::write(int fd, std::string_view bytes) {
  const bool is_written = needs_carriage_returns(fd)
                              ? output_.write(fd, with_carriage_returns(bytes))
                              : output_.write(fd, bytes);
  if (!is_written) ++dropped_writes_;
}

bool JobDisplay::needs_carriage_returns(int fd) const {
  return is_raw_ && !is_passing_rank_0_ && isatty(fd) != 0;
}

void JobDisplay::set_raw_terminal(bool is_raw) {
  worker_.post([this, is_raw] { is_raw_ = is_raw; });
}

void JobDisplay::check_files(const Result<>& written) {
  if (written || std::exchange(files_failed_, true)) return;
  output_.report_failure(EIO, written.error());
}

void JobDisplay::open(const JobRecord& job) {
  if (!uses_patterns_) return;
  worker_.post([this, facts = PatternFacts(job.plan(), wall_ns())]() mutable {
    job_ = std::move(facts);
    check_files(files_.prepare());
  });
}

void JobDisplay::set_prompting_ranks(RankSet ranks) {
  worker_.post([this, ranks = std::move(ranks)] { merger_.set_prompting_ranks(ranks); });
}

void JobDisplay::end_lines(const JobRecord& /*job*/, RankSet ranks) {
  worker_.post([this, ranks = std::move(ranks)] { merger_.end_lines(ranks); });
}

void JobDisplay::deliver(const v1::Output& label, std::string_view data, Delivery& delivery) {
  const uint64_t dropped_before = dropped_writes_;
  bool is_held = false;
  if (files_.has_files_for(label.stream()) && !files_failed_) {
    const Result<bool> written = files_.write(label, data);
    is_held = written && !*written;
    check_files(written ? Result<>() : Failure(written.error()));
  }
  if (files_.forwards(label.stream()) && !document_) {
    is_passing_rank_0_ = label.rank() == 0;
    is_held |= !merger_.write(label, data);
    is_passing_rank_0_ = false;
  } else if (files_.forwards(label.stream()) && !data.empty()) {
    v1::Output output = label;
    output.set_data(data.data(), data.size());
    document_->write(output);
  }
  if (is_held) delivery.held.insert(Rank(label.rank()));
  if (dropped_writes_ != dropped_before ||
      (files_.has_files_for(label.stream()) && files_failed_)) {
    delivery.dropped.insert(Rank(label.rank()));
  }
}

void JobDisplay::write_output(const JobRecord& /*job*/, std::string batch, Task on_written) {
  unwritten_.push_back(std::make_shared<const std::string>(std::move(batch)));
  worker_.post([this, bytes = unwritten_.back(), on_written = std::move(on_written)]() mutable {
    Delivery delivery;
    for_each_output(*bytes, [&](const v1::Output& label, std::string_view data) {
      deliver(label, data, delivery);
    });
    loop_.post([this, delivery = std::move(delivery), done = std::move(on_written)]() mutable {
      unwritten_.pop_front();
      for (const Rank rank : delivery.held) so_far_.held.insert(rank);
      for (const Rank rank : delivery.dropped) so_far_.dropped.insert(rank);
      done();
    });
  });
}

void JobDisplay::drain(Task on_written) {
  if (unwritten_.empty() && so_far_.held.empty()) {
    on_written();
    return;
  }
  worker_.post([this, on_written = std::move(on_written)]() mutable {
    if (!files_failed_) check_files(files_.finish());
    merger_.end_all_lines();
    const bool failed = files_failed_ || dropped_writes_ > 0;
    loop_.post([this, failed, done = std::move(on_written)]() mutable {
      if (!failed) so_far_.held = {};
      done();
    });
  });
}

RankSet JobDisplay::undelivered_ranks() const {
  RankSet ranks = so_far_.held | so_far_.dropped;
  for (const auto& batch : unwritten_) {
    for_each_output(*batch, [&](const v1::Output& label, std::string_view /*data*/) {
      ranks.insert(Rank(label.rank()));
    });
  }
  return ranks;
}

void JobDisplay::write_text(std::string text) {
  worker_.post([this, text = std::move(text)] {
    merger_.close_line();
    // Ignore a failure: a job is not stopped because rankrun's own message could not be written.
    write_all(STDERR_FILENO,
              needs_carriage_returns(STDERR_FILENO) ? with_carriage_returns(text) : text);
  });
}

void JobDisplay::finish(const JobRecord& job, v1::JobResult result, Task on_written) {
  worker_.post([this, &job, result = std::move(result), done = std::move(on_written)]() mutable {
    if (document_) document_->finish(job, result);
    loop_.post(std::move(done));
  });
}

}  // namespace rankd
