#include "lib/base/os/exec_failure.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// The start of a regular file. Linkers put the program headers and the loader's name within it.
std::string read_head(const std::string& path) {
  std::string head(4096, '\0');
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  head.resize(file ? std::max<ssize_t>(read(file->get(), head.data(), head.size()), 0) : 0);
  return head;
}

template <typename Record>
std::optional<Record> record_at(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, &bytes[offset], sizeof(record));
  return record;
}

std::string explain_binary(std::string_view head, int error_number) {
  const auto header = record_at<ElfW(Ehdr)>(head, 0);
  const auto ours = record_at<ElfW(Ehdr)>(read_head("/proc/self/exe"), 0);
  if (!header || !ours) return "it is cut short";
  if (header->e_machine != ours->e_machine) return "it was built for another kind of processor";
  if (header->e_type == ET_REL) return "it is an object file, which has yet to be linked";
  for (uint64_t index = 0; index < header->e_phnum && error_number == ENOENT; ++index) {
    const auto segment = record_at<ElfW(Phdr)>(head, header->e_phoff + index * header->e_phentsize);
    if (segment && segment->p_type == PT_INTERP && segment->p_offset < head.size()) {
      return fmt::format("it needs the loader {}, which this host lacks",
                         split(head.substr(segment->p_offset), '\0')[0]);
    }
  }
  return {};
}

std::string explain_script(std::string_view head, int error_number) {
  std::string_view line = split(head.substr(2), '\n')[0];
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view interpreter = line.substr(0, line.find_first_of(" \t"));
  if (interpreter.ends_with('\r')) return "it has Windows line endings; convert it with dos2unix";
  if (interpreter.empty()) return "its \"#!\" line names no interpreter";
  if (error_number == ENOENT && access(std::string(interpreter).c_str(), F_OK) != 0)
    return fmt::format("its interpreter {} does not exist", interpreter);
  return system_failure(error_number, fmt::format("its interpreter {} cannot run", interpreter))
      .error()
      .message;
}

}  // namespace

std::string explain_exec_failure(const std::string& path, int error_number) {
  if (error_number != ENOENT && error_number != EACCES && error_number != ENOEXEC) return {};
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  if (S_ISDIR(status.st_mode)) return "it is a folder";
  if (!S_ISREG(status.st_mode)) return {};
  if (struct statvfs disk{}; statvfs(path.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0)
    return "its file system is mounted with noexec";
  if (access(path.c_str(), X_OK) != 0) return {};
  const std::string head = read_head(path);
  if (head.starts_with(ELFMAG)) return explain_binary(head, error_number);
  if (head.starts_with("#!")) return explain_script(head, error_number);
  if (head.starts_with("\xEF\xBB\xBF#!")) return "a byte-order mark stands before its \"#!\" line";
  if (error_number != ENOEXEC || head.contains('\0')) return {};
  return "it has no \"#!\" line, such as #!/bin/sh";
}

bool is_text_file(const std::string& path) {
  return access(path.c_str(), R_OK) == 0 && !read_head(path).contains('\0');
}

}  // namespace rankd
