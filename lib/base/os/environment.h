#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankd {

// A set of environment variables as a value, so that code which reads them can be tested.
class Environment {
 public:
  static Environment of_this_process();

  std::optional<std::string_view> get(std::string_view name) const;
  void set(std::string_view name, std::string_view value);
  // Sets the variable only if it has no value yet.
  void set_default(std::string_view name, std::string_view value);
  // Sets a variable from "NAME=VALUE". An entry without "=" is ignored.
  void put(std::string_view entry);
  void put_all(const auto& entries) {
    for (const auto& entry : entries) put(entry);
  }
  void erase_if(const std::function<bool(std::string_view name)>& unwanted);

  // "NAME=VALUE", in order of name.
  std::vector<std::string> entries() const;

 private:
  std::map<std::string, std::string, std::less<>> variables_;
};

}  // namespace rankd
