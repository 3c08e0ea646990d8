#include "lib/cli/options/stand_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"

namespace rankd {
namespace {

struct StandInFacts {
  StandIn stand_in;
  std::string_view folder;
  std::string_view dialect;
  // The beginnings of its own variables.
  std::string_view variables;
  // The first lines of its version, for the release whose habits we keep. "{}" is the program.
  // No launcher's words may appear in another's: Horovod takes the first name that it finds.
  std::string_view banner;
};

constexpr auto kStandIns = std::to_array<StandInFacts>({
    {StandIn::kOpenMpi, "openmpi", "openmpi", "OMPI_MCA_ PRTE_MCA_", "{} (Open MPI) 4.1.4"},
    {StandIn::kMpich, "mpich", "mpich", "HYDRA_",
     "HYDRA build details:\n    Version:                                 4.0.2\n"
     "    Launcher of:                             MPICH"},
    {StandIn::kIntel, "intel", "intel", "I_MPI_ HYDRA_",
     "Intel(R) MPI Library for Linux* OS, Version 2021.17 Build 20251009"},
    {StandIn::kPals, "pals", "mpich", "PALS_", "{} version 1.2.12 (PALS)"},
});

bool is_own_variable(const StandInFacts& facts, std::string_view name) {
  return std::ranges::any_of(split_words(facts.variables),
                             [&](std::string_view start) { return name.starts_with(start); });
}

const StandInFacts& facts_of(StandIn stand_in) {
  return *std::ranges::find(kStandIns, stand_in, &StandInFacts::stand_in);
}

}  // namespace

StandIn find_stand_in(const std::string& path) {
  constexpr int kMostLinks = 40;
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path link = path;
  for (int count = 0; count < kMostLinks && fs::is_symlink(link, error); ++count) {
    const fs::path folder = fs::canonical(fs::absolute(link, error).parent_path(), error);
    const auto* found =
        std::ranges::find(kStandIns, folder.filename().native(), &StandInFacts::folder);
    if (found != kStandIns.end() && folder.parent_path().filename() == "drop-in")
      return found->stand_in;
    link = folder / fs::read_symlink(link, error);
  }
  return StandIn::kNone;
}

std::string version_text(StandIn stand_in, std::string_view program) {
  if (stand_in == StandIn::kNone) return fmt::format("rankrun (rankd) {}\n", version());
  return fmt::format("{}\nThis is rankrun (rankd) {}, standing in for that launcher.\n",
                     fmt::format(fmt::runtime(facts_of(stand_in).banner), program), version());
}

Environment variables_heard_by(StandIn stand_in, Environment variables) {
  if (stand_in == StandIn::kNone) return variables;
  const StandInFacts& own = facts_of(stand_in);
  variables.erase_if([&](std::string_view name) {
    return !is_own_variable(own, name) && std::ranges::any_of(kStandIns, [&](const auto& other) {
      return is_own_variable(other, name);
    });
  });
  variables.set("RANKRUN_DIALECT", own.dialect);
  return variables;
}

}  // namespace rankd
