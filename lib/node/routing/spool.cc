#include "lib/node/routing/spool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// More than the largest batch, and less than gRPC's default limit on a message.
constexpr size_t kReadBytes = 2 << 20;

std::string owners_folder(const std::string& folder) { return folder + "-owners"; }

SpoolEntry describe_spool(const std::string& folder, const std::string& name) {
  std::error_code failure;
  const std::filesystem::path owner =
      std::filesystem::read_symlink(owners_folder(folder) + "/" + name, failure);
  const uintmax_t bytes = std::filesystem::file_size(folder + "/" + name, failure);
  return {name, parse_number<uid_t>(owner.native()), failure ? 0 : bytes};
}

}  // namespace

// After a failure, as on a full disk, a later daemon counts the spool only towards the total.
void note_spool_owner(const std::string& folder, const std::string& name, uid_t owner) {
  const std::string owners = owners_folder(folder);
  mkdir(owners.c_str(), 0700);
  std::ignore = symlink(std::to_string(owner).c_str(), (owners + "/" + name).c_str());
}

std::vector<SpoolEntry> list_spools(const std::string& folder) {
  const std::vector<std::string> names = list_directory(folder);
  std::vector<SpoolEntry> spools;
  spools.reserve(names.size());
  for (const std::string& name : names) spools.push_back(describe_spool(folder, name));
  return spools;
}

Result<SpoolEntry> remove_spool(const std::string& folder, const std::string& name) {
  if (name.empty() || name.contains('/')) return fail("\"{}\" is not the name of a spool", name);
  SpoolEntry spool = describe_spool(folder, name);
  if (unlink((folder + "/" + name).c_str()) != 0 && errno != ENOENT)
    return fail_errno("cannot remove the job's output");
  unlink((owners_folder(folder) + "/" + name).c_str());
  return spool;
}

Result<v1::ReadOutputResponse> read_spool(const std::string& folder,
                                          const wire::ReadSpool& request) {
  v1::ReadOutputResponse response;
  response.set_next_offset(request.offset());
  response.set_end(true);
  const Result<Fd> file = open_file(folder + "/" + request.name_space(), O_RDONLY);
  if (!file && file.error().kind != ErrorKind::kNotFound) return Failure(file.error());
  if (!file && request.expected()) {
    return fail_as(ErrorKind::kNotFound, "the node no longer keeps this job's output");
  }
  if (!file) return response;

  FrameDecoder decoder(kReadBytes - kFrameHeaderBytes);
  while (decoder.buffered() < kReadBytes) {
    const std::span<char> room = decoder.space();
    const ssize_t count =
        pread(file->get(), room.data(), std::min(room.size(), kReadBytes - decoder.buffered()),
              static_cast<off_t>(request.offset() + decoder.buffered()));
    if (count < 0) return fail_errno("cannot read the job's output");
    if (count == 0) break;
    decoder.filled(count);
  }
  const size_t bytes = decoder.buffered();
  for (;;) {
    const auto frame = decoder.next();
    if (frame && !*frame) break;
    wire::OutputBatch batch;
    if (!frame || !decode_message(batch, **frame)) {
      return fail("no output starts at offset {}, or the spool is damaged", request.offset());
    }
    for (v1::Output& output : *batch.mutable_output()) *response.add_output() = std::move(output);
  }
  response.set_next_offset(request.offset() + bytes - decoder.buffered());
  response.set_end(bytes < kReadBytes);
  return response;
}

bool is_worth_reading(const std::string& folder, const wire::ReadSpool& request) {
  struct stat status{};
  if (stat((folder + "/" + request.name_space()).c_str(), &status) != 0) return request.expected();
  return std::cmp_greater(status.st_size, request.offset()) || status.st_nlink == 1;
}

void remove_old_spools(const std::string& folder, int64_t days) {
  for (const std::string& name : list_directory(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    // The job's folder has the other link, and removing that sets the change time.
    struct stat status{};
    if (lstat(path.c_str(), &status) == 0 && status.st_nlink == 1 &&
        status.st_ctime + days * 24 * 3600 < std::time(nullptr)) {
      unlink(path.c_str());
    }
  }
  for (const std::string& name : list_directory(owners_folder(folder))) {
    if (access(fmt::format("{}/{}", folder, name).c_str(), F_OK) != 0 && errno == ENOENT)
      unlink(fmt::format("{}/{}", owners_folder(folder), name).c_str());
  }
}

}  // namespace rankd
