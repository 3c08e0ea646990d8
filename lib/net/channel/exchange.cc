#include "lib/net/channel/exchange.h"

#include <algorithm>
#include <vector>

#include "lib/model/job/tree.h"

namespace rankd {
namespace {

constexpr size_t kChunkBytes = 64 << 10;
// The daemons on the way may hold a window for each of a node's 32 children.
constexpr size_t kWindowBytes = 256 << 10;

std::string fence_key(const std::string& group, uint64_t number) {
  return fmt::format("{}#{}", group, number);
}

}  // namespace

Exchange::Neighbour& Exchange::neighbour(uint32_t node) {
  if (const auto found = neighbours_.find(node); found != neighbours_.end()) return found->second;
  const auto transmit = [this, node](wire::Segment segment, std::string_view payload) {
    PacketView packet(Endpoint::of_node(node), std::move(segment), payload);
    packet.set_from(Endpoint::of_node(node_));
    callbacks_.transmit(std::move(packet));
  };
  Channel channel(kWindowBytes, transmit, Channel::Acknowledge::kByNextTick);
  return neighbours_.emplace(node, Neighbour{std::move(channel)}).first->second;
}

std::string Exchange::frame_of(wire::Exchange& message) const {
  message.set_lost_nodes(lost_.to_string());
  return encode_frame(message);
}

void Exchange::send(const std::vector<uint32_t>& nodes, std::string_view frame) {
  for (size_t at = 0; at < frame.size(); at += kChunkBytes) {
    const auto chunk = Channel::share(std::string(frame.substr(at, kChunkBytes)));
    for (const uint32_t node : nodes) neighbour(node).channel.send_shared(chunk);
  }
}

void Exchange::receive(const PacketView& packet) {
  const std::optional<uint32_t> sender = packet.from().node();
  if (!sender || lost_.contains(NodeIndex(*sender))) return;
  Neighbour& from = neighbour(*sender);
  if (!from.channel.receive(packet.segment(), packet.payload())) return;
  from.channel.consume(packet.payload().size());
  from.decoder.feed(packet.payload());
  while (const auto frame = from.decoder.next().value_or(std::nullopt)) {
    wire::Exchange message;
    // Only the job's own user can send a malformed message, so it is simply dropped.
    if (decode_message(message, *frame)) std::ignore = handle_message(*sender, std::move(message));
  }
}

Result<> Exchange::handle_message(uint32_t sender, wire::Exchange message) {
  // The sender may hear of a loss before we do. Forgetting the sender itself would free its
  // channel.
  const NodeSet lost = RANKD_TRY(NodeSet::parse(message.lost_nodes()));
  if (!lost.contains(NodeIndex(sender))) lose_nodes(lost);
  const bool has_our_tree = tree_epoch(node_count_, lost) == tree_epoch(node_count_, lost_);
  if (message.has_question() || message.has_answer()) {
    handle_fetch(std::move(message));
  } else if (has_our_tree && message.has_gather()) {
    const wire::Exchange::Fence& part = message.gather();
    contribute(part.key(), RANKD_TRY(NodeSet::parse(part.nodes())), part.data());
  } else if (has_our_tree && message.has_release()) {
    release(std::move(message));
  }
  return {};
}

bool Exchange::settled() const {
  return std::ranges::all_of(neighbours_,
                             [](const auto& entry) { return entry.second.channel.settled(); });
}

void Exchange::tick() {
  for (auto& [node, other] : neighbours_) other.channel.tick();
}

void Exchange::handle_fetch(wire::Exchange message) {
  if (const uint32_t to = (message.has_answer() ? message.answer() : message.question()).to();
      to != node_) {
    route(std::move(message), to);
  } else if (message.has_question()) {
    const wire::Exchange::Fetch& question = message.question();
    callbacks_.on_fetch(Rank(question.rank()), question.awaited(),
                        [this, question](int status, std::string data) {
                          wire::Exchange reply;
                          wire::Exchange::Fetch& answer = *reply.mutable_answer();
                          answer.set_to(question.from());
                          answer.set_serial(question.serial());
                          answer.set_status(status);
                          answer.set_data(std::move(data));
                          route(std::move(reply), question.from());
                        });
  } else if (auto waiting = fetches_.extract(message.answer().serial())) {
    waiting.mapped().done(message.answer().status(),
                          std::move(*message.mutable_answer()->mutable_data()));
  }
}

void Exchange::route(wire::Exchange message, uint32_t to) {
  if (to == node_) {
    handle_fetch(std::move(message));
  } else if (!lost_.contains(NodeIndex(to))) {
    send({tree_next_hop(node_, to, lost_)}, frame_of(message));
  }
}

void Exchange::fetch(uint32_t node, Rank rank, FetchDone done, wire::AwaitedKey awaited) {
  if (lost_.contains(NodeIndex(node))) {
    done(kFetchUnreachable, {});
    return;
  }
  fetches_[++last_serial_] = {node, rank, std::move(done), std::move(awaited)};
  send_question(last_serial_);
}

void Exchange::send_question(uint64_t serial) {
  const Fetch& fetch = fetches_.at(serial);
  wire::Exchange message;
  wire::Exchange::Fetch& question = *message.mutable_question();
  question.set_from(node_);
  question.set_to(fetch.node);
  question.set_serial(serial);
  question.set_rank(fetch.rank.value);
  *question.mutable_awaited() = fetch.awaited;
  route(std::move(message), fetch.node);
}

void Exchange::fence(const std::string& group, const NodeSet& nodes, std::string_view data,
                     FenceDone done) {
  if (nodes.size() == 1) {
    done(std::string(data));
  } else if (nodes.intersects(lost_)) {
    done(std::nullopt);
  } else {
    Group& ours = groups_[group];
    ours.nodes = nodes;
    ours.open.push_back({std::string(data), std::move(done)});
    if (ours.open.size() == 1) enter(group, ours);
  }
}

void Exchange::enter(const std::string& name, const Group& group) {
  const std::string key = fence_key(name, group.finished);
  open_fence(key, group.nodes).group = name;
  contribute(key, group.nodes, group.open.front().data);
}

Exchange::Fence& Exchange::open_fence(const std::string& key, const NodeSet& nodes) {
  const auto [found, is_new] = fences_.try_emplace(key);
  Fence& fence = found->second;
  if (!is_new) return fence;
  for (const NodeIndex member : nodes) {
    if (member.value <= node_) continue;
    const uint32_t hop = tree_next_hop(node_, member.value, lost_);
    if (hop > node_) fence.children.insert(hop);
  }
  fence.missing = fence.children.size() + (nodes.contains(NodeIndex(node_)) ? 1 : 0);
  return fence;
}

void Exchange::contribute(const std::string& key, const NodeSet& nodes, std::string_view data) {
  Fence& fence = open_fence(key, nodes);
  fence.data += data;
  if (--fence.missing > 0) return;
  const bool is_root = node_ == tree_root(lost_);
  wire::Exchange message;
  wire::Exchange::Fence& whole = is_root ? *message.mutable_release() : *message.mutable_gather();
  whole.set_key(key);
  whole.set_data(std::exchange(fence.data, {}));
  if (is_root) {
    release(std::move(message));
  } else {
    whole.set_nodes(nodes.to_string());
    send({tree_parent(node_, lost_)}, frame_of(message));
  }
}

void Exchange::release(wire::Exchange message) {
  const auto entry = fences_.extract(message.release().key());
  if (!entry) return;
  const Fence& fence = entry.mapped();
  std::vector<uint32_t> children(fence.children.begin(), fence.children.end());
  std::erase_if(children, [&](uint32_t child) { return lost_.contains(NodeIndex(child)); });
  if (!children.empty()) send(children, frame_of(message));
  const auto found = fence.group ? groups_.find(*fence.group) : groups_.end();
  if (found == groups_.end()) return;
  auto& [name, group] = *found;
  const FenceDone done = std::move(group.open.front().done);
  group.last_data = std::move(group.open.front().data);
  group.open.pop_front();
  ++group.finished;
  if (!group.open.empty()) enter(name, group);
  done(std::move(*message.mutable_release()->mutable_data()));
}

void Exchange::lose_nodes(const NodeSet& lost) {
  if (lost.size() <= lost_.size() || lost.contains(NodeIndex(node_))) return;
  const bool tree_changes = tree_epoch(node_count_, lost) != tree_epoch(node_count_, lost_);
  lost_ = lost;
  std::erase_if(neighbours_,
                [&](const auto& entry) { return lost.contains(NodeIndex(entry.first)); });
  if (tree_changes) start_over();
  fail_what_needs_lost_nodes();
}

// Nothing can finish in here, since each fence and fetch needs another node.
void Exchange::start_over() {
  fences_.clear();
  for (const auto& [name, group] : groups_) {
    if (group.nodes.intersects(lost_)) continue;
    if (group.finished > 0) {
      contribute(fence_key(name, group.finished - 1), group.nodes, group.last_data);
    }
    if (!group.open.empty()) enter(name, group);
  }
  for (const auto& [serial, fetch] : fetches_) {
    if (fetch.node != node_) send_question(serial);
  }
}

void Exchange::fail_what_needs_lost_nodes() {
  // The callbacks may start more, so they run once the tables are in order.
  std::vector<FenceDone> fences;
  std::erase_if(groups_, [&](const auto& entry) {
    if (!entry.second.nodes.intersects(lost_)) return false;
    for (const Group::Part& part : entry.second.open) fences.push_back(part.done);
    return true;
  });
  std::vector<FetchDone> fetches;
  std::erase_if(fetches_, [&](const auto& entry) {
    if (!lost_.contains(NodeIndex(entry.second.node))) return false;
    fetches.push_back(entry.second.done);
    return true;
  });
  for (const FenceDone& done : fences) done(std::nullopt);
  for (const FetchDone& done : fetches) done(kFetchUnreachable, {});
}

}  // namespace rankd
