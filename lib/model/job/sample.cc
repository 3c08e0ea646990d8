#include "lib/model/job/sample.h"

#include <algorithm>
#include <vector>

namespace rankd {

void SampleSum::add(const wire::Sample& sample) {
  nodes_ |= NodeSet::parse(sample.nodes()).value_or(NodeSet());
  for (const v1::Stack& stack : sample.stacks()) {
    if (const auto ranks = RankSet::parse(stack.ranks())) add(stack, *ranks);
  }
  for (const v1::Unsampled& left : sample.unsampled()) {
    if (const auto ranks = RankSet::parse(left.ranks())) add_unsampled(left.reason(), *ranks);
  }
  for (const v1::RankUsage& usage : sample.usage()) {
    if (usage_.try_emplace(usage.rank(), usage).second) bytes_ += usage.ByteSizeLong();
  }
}

void SampleSum::add(v1::Stack stack, const RankSet& ranks) {
  if (ranks.empty()) return;
  stack.clear_ranks();
  const auto [entry, is_new] = stacks_.try_emplace(stack.SerializeAsString());
  if (is_new) bytes_ += entry->first.size();
  entry->second |= ranks;
}

void SampleSum::add_unsampled(const std::string& reason, const RankSet& ranks) {
  if (ranks.empty()) return;
  const auto [entry, is_new] = unsampled_.try_emplace(reason);
  if (is_new) bytes_ += reason.size();
  entry->second |= ranks;
}

RankSet SampleSum::ranks() const {
  RankSet all;
  for (const auto& [rank, usage] : usage_) all.insert(Rank(rank));
  for (const auto& [stack, ranks] : stacks_) all |= ranks;
  for (const auto& [reason, ranks] : unsampled_) all |= ranks;
  return all;
}

wire::Sample SampleSum::to_message() const {
  wire::Sample sample;
  sample.set_nodes(nodes_.to_string());
  std::vector<const decltype(stacks_)::value_type*> in_order;
  in_order.reserve(stacks_.size());
  for (const auto& entry : stacks_) in_order.push_back(&entry);
  std::ranges::sort(in_order, {}, [](const auto* entry) {
    return std::pair(entry->second.front(), std::string_view(entry->first));
  });
  for (const auto* entry : in_order) {
    v1::Stack& stack = *sample.add_stacks();
    std::ignore = stack.ParseFromString(entry->first);
    stack.set_ranks(entry->second.to_string());
  }
  for (const auto& [reason, ranks] : unsampled_) {
    v1::Unsampled& left = *sample.add_unsampled();
    left.set_reason(reason);
    left.set_ranks(ranks.to_string());
  }
  for (const auto& [rank, usage] : usage_) *sample.add_usage() = usage;
  return sample;
}

}  // namespace rankd
