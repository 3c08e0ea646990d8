// Samples of a running job's stacks or usage, as they are merged on their way from the nodes to the
// client.
#pragma once

#include <map>
#include <string>

#include "lib/base/core/time.h"
#include "lib/model/job/tree.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// The first three limits count from the order to sample stacks. They say when a node sends what it
// has, when a node stops waiting for its children in the tree, and when the controller answers
// without the missing nodes.
inline constexpr int64_t kNodeStacksLimit = 8 * kSecond;
inline constexpr int64_t kSubtreeStacksLimit = 9 * kSecond;
inline constexpr int64_t kStacksLimit = 10 * kSecond;
inline constexpr int64_t kUsageLimit = 3 * kSecond;

// A sum of samples, in which ranks with the same stack share one entry. Adding a sample twice
// changes nothing.
class SampleSum {
 public:
  // Leaves out entries with a malformed id list, which only the job's own user can have sent.
  void add(const wire::Sample& sample);
  void add(v1::Stack stack, const RankSet& ranks);
  void add_unsampled(const std::string& reason, const RankSet& ranks);

  const NodeSet& nodes() const { return nodes_; }
  // The ranks for which the sum has a stack, a usage figure, or a reason why there is none.
  RankSet ranks() const;
  size_t bytes() const { return bytes_; }
  // Stacks are in order of their lowest ranks.
  wire::Sample to_message() const;

 private:
  NodeSet nodes_;
  // By the serialized stack, without its ranks.
  std::map<std::string, RankSet> stacks_;
  std::map<std::string, RankSet> unsampled_;
  std::map<uint32_t, v1::RankUsage> usage_;
  size_t bytes_ = 0;
};

}  // namespace rankd
