// Samples of a running job, as they are merged on their way from the nodes to whoever asked.
#pragma once

#include <map>
#include <string>

#include "lib/base/core/time.h"
#include "lib/model/job/tree.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// Counted from the order to sample stacks: when a node sends what it has, when it waits no longer
// for the nodes below it, and when the controller answers without the missing ones.
inline constexpr int64_t kNodeStacksLimit = 8 * kSecond;
inline constexpr int64_t kSubtreeStacksLimit = 9 * kSecond;
inline constexpr int64_t kStacksLimit = 10 * kSecond;
inline constexpr int64_t kUsageLimit = 3 * kSecond;

// A sum of samples, in which ranks with the same stack share one entry. Adding a sample twice
// changes nothing.
class SampleSum {
 public:
  // Leaves out whatever has a malformed list, which only the job's own user can have sent.
  void add(const wire::Sample& sample);
  void add(v1::Stack stack, const RankSet& ranks);
  void add_unsampled(const std::string& reason, const RankSet& ranks);

  const NodeSet& nodes() const { return nodes_; }
  // Those of which it has a stack, a figure or a reason.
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
