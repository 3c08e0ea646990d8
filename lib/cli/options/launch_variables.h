#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"

namespace rankd {

// One setting's value, and where it came from.
struct Setting {
  // The option or variable as the user wrote it, for messages.
  std::string source;
  std::string value;
  bool from_variable = false;
};

// The environment variables that configure other launchers. Lines of Open MPI's parameter files are
// kept too, under the name of the equivalent variable, and have lower priority.
struct LaunchVariables {
  // Finds a setting. `names` lists its spellings, separated by spaces, and the first one that has a
  // value wins.
  std::optional<Setting> find(std::string_view names) const {
    const std::vector<std::string_view> spellings = split_words(names);
    for (const std::string_view name : spellings) {
      const std::string_view value = trim(environment.get(name).value_or(""));
      if (!value.empty()) return Setting{std::string(name), std::string(value), true};
    }
    for (const auto& [name, setting] : from_files) {
      if (std::ranges::count(spellings, name) == 0) continue;
      return setting.value.empty() ? std::nullopt : std::optional(setting);
    }
    return std::nullopt;
  }

  Environment environment;
  // In order of priority, highest first.
  std::vector<std::pair<std::string, Setting>> from_files;
};

}  // namespace rankd
