#include "lib/session/attempt/preload_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <set>

#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"

namespace rankd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPreloadFiles = 100'000;

class PreloadList {
 public:
  Result<> add_program(std::string& program, std::string_view search_path) {
    for (const std::string& path : program_paths(program, search_path)) {
      std::error_code error;
      if (!fs::is_regular_file(path, error) || access(path.c_str(), X_OK) != 0) continue;
      program = fs::path(path).filename();
      return add(path, program);
    }
    return fail("--preload-binary: there is no program {} on this host", program);
  }

  // Symbolic links are followed.
  Result<> add(const fs::path& source, const fs::path& name) {
    if (++entries_seen_ > kMostPreloadFiles)
      return fail("at most {} files and folders can be preloaded; pack them in one",
                  kMostPreloadFiles);
    struct stat status{};
    if (stat(source.c_str(), &status) != 0) return fail_errno("cannot preload {}", source.native());
    if (S_ISREG(status.st_mode)) {
      RANKD_TRY(open_file(source, O_RDONLY));
    } else if (!S_ISDIR(status.st_mode)) {
      return fail("cannot preload {}: it is not a regular file", source.native());
    }
    RANKD_TRY(enter(source, name, status));
    return S_ISDIR(status.st_mode) ? add_contents(source, name, status) : Result<>();
  }

  FileList release() {
    FileList list;
    list.files.reserve(files_.size());
    for (auto& [name, file] : files_) list.files.push_back(std::move(file));
    return list;
  }

 private:
  Result<> enter(const fs::path& source, const fs::path& name, const struct stat& status) {
    const std::string plain = (name / "").lexically_normal().parent_path();
    if (plain.empty() || plain == ".") return {};
    const ListedFile& known = files_.try_emplace(plain, source, plain, status).first->second;
    std::error_code error;
    // Two folders of one name are merged.
    if ((!known.is_regular() && S_ISDIR(status.st_mode)) ||
        fs::equivalent(known.source, source, error))
      return {};
    return fail("{} and {} would both be preloaded as {}", known.source, source.native(), plain);
  }

  Result<> add_contents(const fs::path& source, const fs::path& name, const struct stat& status) {
    if (!open_folders_.emplace(status.st_dev, status.st_ino).second)
      return fail("cannot preload {}: it is a link to a folder that it is in", source.native());
    std::error_code error;
    for (fs::directory_iterator entry(source, error); entry != fs::directory_iterator();
         entry.increment(error)) {
      const fs::path own_name = entry->path().filename();
      if (!own_name.native().starts_with(kResultFolderName))
        RANKD_TRY(add(entry->path(), name / own_name));
    }
    if (error) return fail("cannot preload {}: {}", source.native(), error.message());
    open_folders_.erase({status.st_dev, status.st_ino});
    return {};
  }

  std::map<std::string, ListedFile> files_;
  size_t entries_seen_ = 0;
  // The folders that the walk is inside.
  std::set<std::pair<dev_t, ino_t>> open_folders_;
};

fs::path name_on_hosts(const std::string& path) {
  fs::path plain = fs::path(path).lexically_normal();
  if (plain.is_relative() && *plain.begin() != "..") return plain;
  plain = (fs::current_path() / plain).lexically_normal();
  return (plain.has_filename() ? plain : plain.parent_path()).filename();
}

}  // namespace

Result<FileList> find_preload_files(const PreloadRequest& request, v1::JobSpec& spec) {
  PreloadList list;
  if (!request.programs && request.paths.empty()) return list.release();
  spec.mutable_preload()->set_returns_results(true);
  spec.mutable_preload()->set_prefers_own_directory(request.prefers_own_directory);
  spec.mutable_preload()->set_programs(request.programs);
  spec.mutable_preload()->set_as_directory(!request.paths.empty());
  for (const std::string& path : request.paths) RANKD_TRY(list.add(path, name_on_hosts(path)));
  if (!request.programs) return list.release();
  const auto add_program_of = [&](auto& command) -> Result<> {
    if (command.argv().empty()) return {};
    Environment variables;
    variables.put_all(spec.environment());
    variables.put_all(command.environment());
    return list.add_program(*command.mutable_argv(0), variables.get("PATH").value_or(""));
  };
  for (v1::App& app : *spec.mutable_apps()) RANKD_TRY(add_program_of(app));
  for (v1::RankOverride& change : *spec.mutable_overrides()) RANKD_TRY(add_program_of(change));
  return list.release();
}

}  // namespace rankd
