#include "lib/session/run/output_files.h"

#include <fcntl.h>

#include "lib/base/os/files.h"

namespace rankd {
namespace {

// Half of the smallest limit on open files that systems have.
constexpr size_t kMostOpenFiles = 512;

}  // namespace

const std::string& OutputFiles::pattern_for(v1::Stream stream) const {
  return stream == v1::STREAM_STDOUT || style_.merge_streams ? request_.stdout_pattern
                                                             : request_.stderr_pattern;
}

Result<> OutputFiles::prepare() {
  v1::Output chunk;
  for (uint32_t rank = 0; request_.made_in_advance && rank < job_.node_of.size(); ++rank) {
    chunk.set_rank(rank);
    for (const v1::Stream stream : {v1::STREAM_STDOUT, v1::STREAM_STDERR}) {
      if (has_files_for(stream)) RANKD_TRY(open(fill_pattern(pattern_for(stream), job_, chunk)));
    }
  }
  return {};
}

Result<OutputFiles::File*> OutputFiles::open(const std::string& path) {
  File& file = files_[path];
  if (file.fd) return &file;
  if (++open_count_ > kMostOpenFiles) {
    for (auto& [name, other] : files_) other.fd = Fd();
    open_count_ = 1;
  }
  const bool is_new = !file.lines;
  if (const size_t slash = path.rfind('/'); is_new && slash != std::string::npos && slash > 0)
    RANKD_TRY(make_directories(path.substr(0, slash)));
  file.fd =
      RANKD_TRY(open_file(path, O_WRONLY | O_APPEND | O_CREAT | (is_new ? O_TRUNC : 0), 0666));
  if (!is_new) return &file;
  file.lines.emplace(style_, true, [&file, path](v1::Stream /*stream*/, std::string_view bytes) {
    if (file.written && !write_all(file.fd.get(), bytes))
      file.written = fail_errno("cannot write {}", path);
  });
  file.lines->describe_job(job_);
  return &file;
}

Result<bool> OutputFiles::write(const v1::Output& chunk, std::string_view data) {
  File& file = *RANKD_TRY(open(fill_pattern(pattern_for(chunk.stream()), job_, chunk)));
  const bool is_written = file.lines->write(chunk, data);
  file.has_held |= !is_written;
  RANKD_TRY(Result<>(file.written));
  return is_written;
}

Result<> OutputFiles::finish() {
  for (auto& [path, file] : files_) {
    if (!file.has_held) continue;
    RANKD_TRY(open(path))->lines->end_all_lines();
    RANKD_TRY(Result<>(file.written));
  }
  return {};
}

}  // namespace rankd
