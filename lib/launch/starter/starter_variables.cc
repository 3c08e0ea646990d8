#include "lib/launch/starter/starter_variables.h"

#include <set>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/client/job_daemons.h"
#include "lib/model/command/inheritance.h"

namespace rankd {
namespace {

constexpr std::string_view kForwardedVariables = "RANKD_FORWARDED_VARIABLES";

// With spaces between them.
std::string variable_names(const Environment& environment) {
  std::string names;
  for (const std::string& entry : environment.entries())
    names.append(entry, 0, entry.find('=')).append(" ");
  return names;
}

}  // namespace

void list_forwarded_variables(Environment& environment) {
  environment.set(kForwardedVariables, variable_names(environment));
}

// The copies are left out: each job brings its own, or has chosen to hold them back.
std::string starter_variable_names(Environment environment) {
  const std::string list(environment.get(kForwardedVariables).value_or(""));
  const std::vector<std::string_view> words = split_words(list);
  std::set<std::string_view> unwanted(words.begin(), words.end());
  unwanted.insert({kForwardedVariables, kStarterVariables, "PWD", "OLDPWD", "SHLVL", "_"});
  environment.erase_if(
      [&](std::string_view name) { return unwanted.contains(name) && !describes_a_host(name); });
  return variable_names(environment);
}

}  // namespace rankd
