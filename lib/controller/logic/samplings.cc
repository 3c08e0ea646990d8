#include "lib/controller/logic/samplings.h"

#include <algorithm>

#include "lib/base/sets/host_list.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/job/repeated_fields.h"

namespace rankd {
namespace {

// This limits only the samples that callers ask for. A job's time limit always gets its sample.
constexpr int64_t kMostSamplingsPerUser = 64;
constexpr size_t kLargestSampleBytes = 96 << 20;
constexpr int64_t kLookGap = 250 * kMillisecond;

NodeSet nodes_of(const JobRecord& job, const RankSet& ranks) {
  NodeSet nodes;
  for (const Rank rank : ranks) nodes.insert(NodeIndex(job.place(rank).node));
  return nodes;
}

// Keeps the entries, and the parts of them, that are about ranks that were asked for.
void add_hosts(const Job& job, const RankSet& wanted, auto& entries) {
  keep_if(entries, [&](auto& entry) {
    const RankSet ranks = *RankSet::parse(entry.ranks()) & wanted;
    std::vector<std::string> hosts;
    for (const NodeIndex node : nodes_of(job.record, ranks))
      hosts.push_back(job.host_of(Endpoint::of_node(node.value)));
    entry.set_ranks(ranks.to_string());
    entry.set_hosts(compress_host_list(hosts));
    return !ranks.empty();
  });
}

}  // namespace

bool Samplings::can_answer(const Job& job, NodeIndex node) {
  return !job.record.node(node.value).done && !job.record.all_ended_on(node.value) &&
         nodes_.at(job.host_of(Endpoint::of_node(node.value))).link.has_value();
}

Result<> Samplings::begin(const Job& job, wire::SampleOrder order, Done done) {
  RANKD_TRY(job.check_running());
  const auto is_theirs = [&](const auto& entry) { return entry.second.uid == job.header.uid(); };
  if (!job.awaits_stacks && std::ranges::count_if(open_, is_theirs) >= kMostSamplingsPerUser) {
    return fail_as(ErrorKind::kBusy, "{} samples of this user's jobs are being taken already",
                   kMostSamplingsPerUser);
  }
  const std::string& list = order.has_stacks() ? order.stacks().ranks() : order.usage().ranks();
  RankSet ranks = RANKD_TRY(parse_rank_selection(list.empty() ? "all" : list, job.record.size()));
  if (!list.empty() && order.has_stacks()) order.mutable_stacks()->set_ranks(ranks.to_string());
  if (!list.empty() && order.has_usage()) order.mutable_usage()->set_ranks(ranks.to_string());
  const NodeQuestions::Ticket ticket = questions_.open<wire::Sample>(
      {job.id()}, std::bind_front(&Samplings::add, this),
      [this](NodeQuestions::Ticket lost, NodeQuestions::Loss /*loss*/) {
        deadlines_.set_now({DeadlineId::Kind::kSample, lost});
      });
  deadlines_.set_now({DeadlineId::Kind::kSample, ticket});
  Open& open = open_[ticket];
  open = {.job = job.id(),
          .uid = job.header.uid(),
          .ranks = std::move(ranks),
          .deadline_ns = now_ns_ + (order.has_stacks() ? kStacksLimit : kUsageLimit),
          .done = std::move(done)};
  for (const NodeIndex node : nodes_of(job.record, open.ranks)) {
    if (can_answer(job, node)) open.missing.insert(node);
  }
  order.set_ticket(ticket);
  order.set_nodes(open.missing.to_string());
  for (const NodeIndex node : open.missing)
    *jobs_.order_for(job, node.value)->mutable_order()->mutable_sample() = order;
  return {};
}

void Samplings::add(NodeQuestions::Ticket ticket, const wire::Sample& sample) {
  Open& open = open_.at(ticket);
  if (open.sum.bytes() + sample.ByteSizeLong() > kLargestSampleBytes) return;
  open.sum.add(sample);
  open.missing -= open.sum.nodes();
  if (open.missing.empty()) deadlines_.set_now({DeadlineId::Kind::kSample, ticket});
}

void Samplings::check(NodeQuestions::Ticket ticket) {
  Open& open = open_.at(ticket);
  const Job* job = jobs_.find(open.job);
  if (job != nullptr && !job->ended() && open.deadline_ns > now_ns_) {
    for (const NodeIndex node : NodeSet(open.missing)) {
      if (!can_answer(*job, node)) open.missing.erase(node);
    }
    if (!open.missing.empty()) {
      deadlines_.set({DeadlineId::Kind::kSample, ticket},
                     std::min(now_ns_ + kLookGap, open.deadline_ns));
      return;
    }
  }
  questions_.close(ticket);
  open.done(job == nullptr ? wire::Sample() : complete(*job, open));
  open_.erase(ticket);
}

wire::Sample Samplings::complete(const Job& job, Open& open) const {
  const JobRecord& record = job.record;
  std::map<std::string, RankSet> left;
  for (const Rank rank : open.ranks - open.sum.ranks()) {
    const NodeIndex node(record.place(rank).node);
    const char* why = "its node is out of contact";
    if (open.missing.contains(node)) why = "its node does not answer";
    if (open.sum.nodes().contains(node))
      why = record.has_started(rank) ? "it has ended" : "it has not started";
    left[record.has_ended(rank) ? "it has ended" : why].insert(rank);
  }
  for (const auto& [why, ranks] : left) open.sum.add_unsampled(why, ranks);
  wire::Sample sample = open.sum.to_message();
  add_hosts(job, open.ranks, *sample.mutable_stacks());
  add_hosts(job, open.ranks, *sample.mutable_unsampled());
  keep_if(*sample.mutable_usage(), [&](v1::RankUsage& usage) {
    const Rank rank(usage.rank());
    if (!open.ranks.contains(rank)) return false;
    usage.set_host(job.host_of(Endpoint::of_node(record.place(rank).node)));
    return true;
  });
  return sample;
}

v1::Stacks stacks_of(wire::Sample sample) {
  v1::Stacks stacks;
  stacks.mutable_stacks()->Swap(sample.mutable_stacks());
  stacks.mutable_unsampled()->Swap(sample.mutable_unsampled());
  return stacks;
}

}  // namespace rankd
