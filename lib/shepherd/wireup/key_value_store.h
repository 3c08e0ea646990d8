#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace rankd {

// This node's copy of a job's key-value pairs, for the protocols in which the launcher keeps them,
// such as PMI-1. A pair can be read on its own node at once, and on the others after a barrier.
class KeyValueStore {
 public:
  using Pairs = std::map<std::string, std::string, std::less<>>;

  // A key has no space or newline, and a value has no newline.
  void put(std::string_view key, std::string_view value);
  // Like put(), for a pair that every node computes for itself, so that the pair is not sent.
  void put_locally(std::string_view key, std::string_view value);
  std::optional<std::string_view> get(std::string_view key) const;
  const Pairs& pairs() const { return pairs_; }

  // This node's contribution to a barrier: the pairs that were put since the last one.
  std::string drain_new_pairs() { return std::exchange(new_pairs_, {}); }
  // The contribution to a barrier of only some ranks. The pairs stay new, because the other nodes
  // still lack them afterwards.
  const std::string& new_pairs() const { return new_pairs_; }
  // Adds the concatenated contributions of any number of nodes.
  void merge(std::string_view contributions);

 private:
  Pairs pairs_;
  // Lines of "key value".
  std::string new_pairs_;
};

}  // namespace rankd
