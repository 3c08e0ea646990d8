#include "lib/client/host_access.h"

#include <array>
#include <string_view>
#include <utility>

namespace rankd {
namespace {

constexpr auto kAccessTexts = std::to_array<std::pair<std::string_view, std::string HostAccess::*>>(
    {{"ports=", &HostAccess::ports},
     {"interfaces=", &HostAccess::interfaces},
     {"interfaces-source=", &HostAccess::interfaces_source},
     {"own-name=", &HostAccess::own_name},
     {"prefix=", &HostAccess::prefix}});
constexpr auto kAccessSwitches = std::to_array<std::pair<std::string_view, bool HostAccess::*>>(
    {{"user-at-host=yes", &HostAccess::joins_user_to_host}, {"tree=no", &HostAccess::avoids_tree}});

}  // namespace

std::vector<std::string> HostAccess::to_words() const {
  std::vector<std::string> words;
  for (const auto& [name, field] : kAccessTexts) {
    if (!(this->*field).empty()) words.push_back(std::string(name) + this->*field);
  }
  for (const auto& [word, field] : kAccessSwitches) {
    if (this->*field) words.emplace_back(word);
  }
  return words;
}

Result<> HostAccess::set(const std::string& word) {
  for (const auto& [name, field] : kAccessTexts) {
    if (!word.starts_with(name)) continue;
    this->*field = word.substr(name.size());
    return {};
  }
  for (const auto& [text, field] : kAccessSwitches) {
    if (word != text) continue;
    this->*field = true;
    return {};
  }
  return fail("\"{:.80}\" is not a setting for reaching hosts", word);
}

}  // namespace rankd
