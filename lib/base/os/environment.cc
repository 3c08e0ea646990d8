#include "lib/base/os/environment.h"

#include <unistd.h>

namespace rankd {

Environment Environment::of_this_process() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.put(*entry);
  return environment;
}

std::optional<std::string_view> Environment::get(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return found->second;
}

void Environment::set(std::string_view name, std::string_view value) {
  variables_.insert_or_assign(std::string(name), std::string(value));
}

void Environment::set_default(std::string_view name, std::string_view value) {
  variables_.try_emplace(std::string(name), value);
}

void Environment::put(std::string_view entry) {
  const size_t equals = entry.find('=');
  if (equals != std::string_view::npos) set(entry.substr(0, equals), entry.substr(equals + 1));
}

void Environment::erase_if(const std::function<bool(std::string_view name)>& unwanted) {
  std::erase_if(variables_, [&](const auto& variable) { return unwanted(variable.first); });
}

std::vector<std::string> Environment::entries() const {
  std::vector<std::string> entries;
  entries.reserve(variables_.size());
  for (const auto& [name, value] : variables_) entries.emplace_back(name).append("=").append(value);
  return entries;
}

}  // namespace rankd
