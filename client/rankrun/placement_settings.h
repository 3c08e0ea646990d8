// The placement options of one program, with old spellings and variables put into today's words.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/rankrun/option.h"
#include "lib/base/result.h"
#include "lib/os/environment.h"

namespace rankd {

struct Setting {
  // The option or variable as the user wrote it, for messages.
  std::string source;
  std::string value;
  bool from_variable = false;
};

// Keyed by canonical option name. The last use of an option wins, but those of --host add up.
class PlacementSettings {
 public:
  explicit PlacementSettings(std::span<const GivenOption> options);

  // Adds what other launchers read from variables, where no option has spoken.
  Result<> add_variables(const Environment& environment);
  // Adds the job-wide settings that this program does not make itself.
  void inherit(const PlacementSettings& job);

  // Null if it was not given.
  const Setting* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  // Whether any setting is about ranks' places within the hosts, or the order of dealing.
  bool shapes_layout() const;

 private:
  std::map<std::string_view, Setting> settings_;
};

}  // namespace rankd
