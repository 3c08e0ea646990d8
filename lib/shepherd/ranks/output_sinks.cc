#include "lib/shepherd/ranks/output_sinks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include "lib/base/loop/frame.h"
#include "lib/base/os/files.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {
namespace {

class LauncherSink : public OutputSink {
 public:
  explicit LauncherSink(Channel& channel) : channel_(channel) {}

  Result<> write(std::string batch) override {
    channel_.send(std::move(batch));
    return {};
  }
  bool has_room() const override { return channel_.has_room(); }
  bool is_flushed() const override { return channel_.delivered(); }

 private:
  Channel& channel_;
};

class SpoolSink : public OutputSink {
 public:
  SpoolSink(Fd spool, uint64_t limit_bytes) : spool_(std::move(spool)), limit_(limit_bytes) {}

  Result<> write(std::string batch) override {
    const std::string frame = frame_header(batch.size()) + batch;
    written_ += frame.size();
    if (written_ > limit_) {
      return fail("the job's output is over the spool's limit of {} bytes; use --output-dir",
                  limit_);
    }
    if (!write_all(spool_.get(), frame)) return fail_errno("cannot spool the job's output");
    return {};
  }
  uint64_t spool_bytes() const override { return written_; }

 private:
  Fd spool_;
  uint64_t limit_;
  uint64_t written_ = 0;
};

Result<> set_aside(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return {};
  std::string free_name;
  for (int number = 1; free_name.empty() || lstat(free_name.c_str(), &status) == 0; ++number)
    free_name = fmt::format("{}.{}", path, number);
  if (rename(path.c_str(), free_name.c_str()) == 0) return {};
  return fail_errno("cannot keep the earlier {}", path);
}

class DirectorySink : public OutputSink {
 public:
  explicit DirectorySink(OldOutput old) : old_(old) {}

  Result<> open(Rank rank, const std::string& directory) override {
    RANKD_TRY(make_directories(directory));
    for (const v1::Stream stream : {v1::STREAM_STDOUT, v1::STREAM_STDERR}) {
      File& file = files_[{rank.value, stream}];
      file.path = fmt::format("{}/rank.{}.{}", directory, rank.value,
                              stream == v1::STREAM_STDOUT ? "out" : "err");
      if (old_ == OldOutput::kSetAside) RANKD_TRY(set_aside(file.path));
      const int flags = O_WRONLY | O_CREAT | (old_ == OldOutput::kReplace ? O_TRUNC : O_APPEND);
      file.fd = RANKD_TRY(open_file(file.path, flags, 0666));
    }
    return {};
  }

  Result<> write(std::string batch) override {
    Result<> written;
    for_each_output(batch, [&](const v1::Output& label, std::string_view data) {
      const File& file = files_.at({label.rank(), label.stream()});
      if (written && !write_all(file.fd.get(), data)) {
        written = fail_errno("cannot write {}", file.path);
      }
    });
    return written;
  }

 private:
  struct File {
    std::string path;
    Fd fd;
  };

  OldOutput old_;
  std::map<std::pair<uint32_t, v1::Stream>, File> files_;
};

class SelectingSink : public OutputSink {
 public:
  SelectingSink(RankSet ranks, std::unique_ptr<OutputSink> shown, std::unique_ptr<OutputSink> files)
      : ranks_(std::move(ranks)), shown_(std::move(shown)), files_(std::move(files)) {}

  Result<> open(Rank rank, const std::string& directory) override {
    return files_ ? files_->open(rank, directory) : Result<>();
  }
  Result<> write(std::string batch) override {
    std::string selected;
    for_each_output(batch, [&](const v1::Output& label, std::string_view data) {
      if (ranks_.contains(Rank(label.rank()))) append_output(selected, label, Envelope(data));
    });
    if (files_) RANKD_TRY(files_->write(std::move(batch)));
    return selected.empty() ? Result<>() : shown_->write(std::move(selected));
  }
  bool has_room() const override { return shown_->has_room(); }
  bool is_flushed() const override { return shown_->is_flushed(); }
  uint64_t spool_bytes() const override { return shown_->spool_bytes(); }

 private:
  RankSet ranks_;
  std::unique_ptr<OutputSink> shown_;
  std::unique_ptr<OutputSink> files_;
};

}  // namespace

std::unique_ptr<OutputSink> make_selecting_sink(RankSet ranks, std::unique_ptr<OutputSink> shown,
                                                std::unique_ptr<OutputSink> files) {
  return std::make_unique<SelectingSink>(std::move(ranks), std::move(shown), std::move(files));
}

std::unique_ptr<OutputSink> make_launcher_sink(Channel& channel) {
  return std::make_unique<LauncherSink>(channel);
}

std::unique_ptr<OutputSink> make_spool_sink(Fd spool, uint64_t limit_bytes) {
  return std::make_unique<SpoolSink>(std::move(spool), limit_bytes);
}

std::unique_ptr<OutputSink> make_directory_sink(OldOutput old) {
  return std::make_unique<DirectorySink>(old);
}

}  // namespace rankd
