#include "lib/shepherd/wireup/key_value_store.h"

#include <fmt/format.h>

#include "lib/base/core/text.h"

namespace rankd {

void KeyValueStore::put(std::string_view key, std::string_view value) {
  put_locally(key, value);
  new_pairs_ += fmt::format("{} {}\n", key, value);
}

void KeyValueStore::put_locally(std::string_view key, std::string_view value) {
  pairs_.insert_or_assign(std::string(key), std::string(value));
}

std::optional<std::string_view> KeyValueStore::get(std::string_view key) const {
  const auto found = pairs_.find(key);
  if (found == pairs_.end()) return std::nullopt;
  return found->second;
}

void KeyValueStore::merge(std::string_view contributions) {
  for (const std::string_view line : split(contributions, '\n')) {
    const size_t space = line.find(' ');
    if (space != std::string_view::npos) put_locally(line.substr(0, space), line.substr(space + 1));
  }
}

}  // namespace rankd
