// Collects the placement options of one program, and translates old spellings and variables into
// the current options.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/launch_variables.h"
#include "lib/cli/options/option.h"

namespace rankd {

// One program's settings, by key. The last use of an option wins, except that uses of --host add
// up.
class PlacementSettings {
 public:
  explicit PlacementSettings(std::span<const GivenOption> options);

  // Adds the settings that other launchers read from variables, unless an option has already made
  // them.
  Result<> add_variables(const LaunchVariables& variables);
  // Adds the job-wide settings that this program does not make itself.
  void inherit(const PlacementSettings& job);

  // Returns null if the setting was not given.
  const Setting* find(OptionKey key) const;
  bool has(OptionKey key) const { return find(key) != nullptr; }
  // Whether any setting is about ranks' places within the hosts, or the order of dealing.
  bool shapes_layout() const;

 private:
  std::map<OptionKey, Setting> settings_;
};

// 0 if the option was not given.
Result<uint32_t> count_of(const PlacementSettings& settings, OptionKey key, uint32_t most);

template <typename Value>
using Choices = std::initializer_list<std::pair<std::string_view, Value>>;

// Looks up a setting's value among `choices`. An error lists only the first `shown` choices, which
// are the documented ones.
template <typename Value>
Result<Value> choose(const Setting& setting, size_t shown, Choices<Value> choices) {
  const std::string word = to_lower(trim(setting.value));
  std::string names;
  size_t at = 0;
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
    if (++at <= shown)
      names += fmt::format("{}{}", at == 1 ? "" : (at == shown ? " or " : ", "), name);
  }
  return fail("{}: \"{:.80}\" is not {}", setting.source, setting.value, names);
}

}  // namespace rankd
