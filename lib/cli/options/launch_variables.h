#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"

namespace rankd {

struct Setting {
  // The option or variable as the user wrote it, for messages.
  std::string source;
  std::string value;
  bool from_variable = false;
};

// The variables by which other launchers are steered, and below them the lines of Open MPI's
// parameter files, each under the name of the variable that means the same.
struct LaunchVariables {
  // `names` has spaces between the spellings of one setting. The first that has a value counts.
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
  // The strongest first.
  std::vector<std::pair<std::string, Setting>> from_files;
};

}  // namespace rankd
