#include "client/rankrun/preload_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "lib/os/environment.h"
#include "lib/os/files.h"
#include "lib/os/spawn.h"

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

  Result<> add(const fs::path& source, const fs::path& name) {
    std::error_code error;
    const fs::file_status status = fs::status(source, error);
    if (fs::is_directory(status)) {
      for (fs::directory_iterator entry(source, error); entry != fs::directory_iterator();
           entry.increment(error))
        RANKD_TRY(add(entry->path(), name / entry->path().filename()));
    }
    if (error) return fail("cannot preload {}: {}", source.native(), error.message());
    if (fs::is_directory(status)) return {};
    if (!fs::is_regular_file(status))
      return fail("cannot preload {}: it is not a regular file", source.native());
    RANKD_TRY(open_file(source, O_RDONLY));
    const std::string plain = name.lexically_normal();
    const PreloadFile& known =
        files_.try_emplace(plain, source, plain, access(source.c_str(), X_OK) == 0).first->second;
    if (!fs::equivalent(known.source, source, error))
      return fail("{} and {} would both be preloaded as {}", known.source, source.native(), plain);
    if (files_.size() > kMostPreloadFiles)
      return fail("at most {} files can be preloaded; pack them in one", kMostPreloadFiles);
    return {};
  }

  std::vector<PreloadFile> take() {
    std::vector<PreloadFile> list;
    list.reserve(files_.size());
    for (auto& [name, file] : files_) list.push_back(std::move(file));
    return list;
  }

 private:
  std::map<std::string, PreloadFile> files_;
};

fs::path name_on_hosts(const std::string& path) {
  fs::path plain = fs::path(path).lexically_normal();
  if (plain.is_relative() && *plain.begin() != "..") return plain;
  plain = (fs::current_path() / plain).lexically_normal();
  return (plain.has_filename() ? plain : plain.parent_path()).filename();
}

}  // namespace

Result<std::vector<PreloadFile>> find_preload_files(const PreloadRequest& request,
                                                    v1::JobSpec& spec) {
  PreloadList list;
  if (!request.programs && request.paths.empty()) return list.take();
  spec.mutable_preload()->set_programs(request.programs);
  spec.mutable_preload()->set_as_directory(!request.paths.empty());
  for (const std::string& path : request.paths) RANKD_TRY(list.add(path, name_on_hosts(path)));
  if (!request.programs) return list.take();
  const auto add_program_of = [&](auto& command) -> Result<> {
    if (command.argv().empty()) return {};
    Environment variables;
    variables.put_all(spec.environment());
    variables.put_all(command.environment());
    return list.add_program(*command.mutable_argv(0), variables.get("PATH").value_or(""));
  };
  for (v1::App& app : *spec.mutable_apps()) RANKD_TRY(add_program_of(app));
  for (v1::RankOverride& change : *spec.mutable_overrides()) RANKD_TRY(add_program_of(change));
  return list.take();
}

}  // namespace rankd
