#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/net/transfer/stream_hash.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// Writes the pieces from a FileSender to files below one folder. It never replaces a file, and
// refuses a path that would lead out of the folder. Writes block.
class FileWriter {
 public:
  enum class Readers { kOwner, kAsAtSource };

  // `noun` is what messages call a file, such as "the preloaded file".
  FileWriter(std::string folder, Readers readers, std::string noun)
      : folder_(std::move(folder)), readers_(readers), noun_(std::move(noun)) {}

  // Writes one piece. After a failure, the rest of that file is skipped and writing resumes with
  // the next file.
  Result<> write(const wire::FilePiece& piece);

 private:
  Result<> begin_file(const wire::FilePiece& piece);
  Result<> append(const wire::FilePiece& piece);
  bool stays_inside(const std::filesystem::path& name) const;

  std::string folder_;
  Readers readers_;
  std::string noun_;
  std::set<std::filesystem::path> links_;
  std::string name_;
  Fd file_;
  StreamHash hash_;
};

// Sets the date of the file's last change. Returns false with errno set if it cannot.
bool set_modified(const Fd& file, int64_t time_ns);

}  // namespace rankd
