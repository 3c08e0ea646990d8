#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace rankd {

// PMI-2's node attributes: key-value pairs that only the ranks of one node see. They need no
// barrier, because a rank can wait for a key.
class NodeAttributes {
 public:
  using OnValue = std::function<void(const std::string& value)>;

  void put(const std::string& key, const std::string& value) {
    values_[key] = value;
    for (const OnValue& on_value : std::exchange(waiting_[key], {})) on_value(value);
  }
  // Null if no rank has put the key.
  const std::string* find(const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
  }
  // Calls back when the key is next put.
  void await(const std::string& key, OnValue on_value) {
    waiting_[key].push_back(std::move(on_value));
  }

 private:
  std::map<std::string, std::string> values_;
  std::map<std::string, std::vector<OnValue>> waiting_;
};

}  // namespace rankd
