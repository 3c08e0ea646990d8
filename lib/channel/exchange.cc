#include "lib/channel/exchange.h"

#include <algorithm>

#include "lib/job/tree.h"

namespace rankd {
namespace {

constexpr size_t kChunkBytes = 128 << 10;
constexpr size_t kWindowBytes = 512 << 10;

}  // namespace

Exchange::Neighbour& Exchange::neighbour(uint32_t node) {
  if (const auto found = neighbours_.find(node); found != neighbours_.end()) return found->second;
  Channel channel(kWindowBytes, [this, node](wire::Segment segment, std::string_view payload) {
    Parcel parcel{.payload = payload};
    parcel.label.set_from(node_);
    parcel.label.set_to(node);
    *parcel.label.mutable_segment() = std::move(segment);
    callbacks_.transmit(std::move(parcel));
  });
  return neighbours_.emplace(node, Neighbour{std::move(channel)}).first->second;
}

void Exchange::send(uint32_t node, std::string_view frame) {
  for (size_t at = 0; at < frame.size(); at += kChunkBytes) {
    neighbour(node).channel.send(std::string(frame.substr(at, kChunkBytes)));
  }
}

void Exchange::receive(const Parcel& parcel) {
  Neighbour& from = neighbour(parcel.label.from());
  if (!from.channel.receive(parcel.label.segment(), parcel.payload)) return;
  from.channel.consume(parcel.payload.size());
  from.decoder.feed(parcel.payload);
  while (const auto frame = from.decoder.next().value_or(std::nullopt)) {
    wire::Exchange message;
    if (decode_message(message, *frame)) handle(std::move(message));
  }
}

bool Exchange::settled() const {
  return std::ranges::all_of(neighbours_,
                             [](const auto& entry) { return entry.second.channel.settled(); });
}

void Exchange::tick() {
  for (auto& [node, other] : neighbours_) other.channel.tick();
}

void Exchange::handle(wire::Exchange message) {
  if (message.has_gather()) {
    const wire::Exchange::Fence& part = message.gather();
    contribute(part.key(), NodeSet::parse_or_empty(part.nodes()), part.data());
  } else if (message.has_release()) {
    release(std::move(message));
  } else if (const uint32_t to =
                 (message.has_answer() ? message.answer() : message.question()).to();
             to != node_) {
    route(std::move(message), to);
  } else if (message.has_question()) {
    const wire::Exchange::Fetch& question = message.question();
    callbacks_.on_fetch(Rank(question.rank()), [this, question](int status, std::string data) {
      wire::Exchange reply;
      wire::Exchange::Fetch& answer = *reply.mutable_answer();
      answer.set_to(question.from());
      answer.set_serial(question.serial());
      answer.set_status(status);
      answer.set_data(std::move(data));
      route(std::move(reply), question.from());
    });
  } else if (auto waiting = fetches_.extract(message.answer().serial())) {
    waiting.mapped()(message.answer().status(),
                     std::move(*message.mutable_answer()->mutable_data()));
  }
}

void Exchange::route(wire::Exchange message, uint32_t to) {
  if (to == node_) {
    handle(std::move(message));
  } else {
    send(tree_next_hop(node_, to), encode_frame(message));
  }
}

void Exchange::fetch(uint32_t node, Rank rank, FetchDone done) {
  fetches_[++last_serial_] = std::move(done);
  wire::Exchange message;
  wire::Exchange::Fetch& question = *message.mutable_question();
  question.set_from(node_);
  question.set_to(node);
  question.set_serial(last_serial_);
  question.set_rank(rank.value);
  route(std::move(message), node);
}

void Exchange::fence(const std::string& group, const NodeSet& nodes, std::string_view data,
                     FenceDone done) {
  if (nodes.size() == 1) {
    done(std::string(data));
    return;
  }
  const std::string key = fmt::format("{}#{}", group, fence_counts_[group]++);
  open_fence(key, nodes).done = std::move(done);
  contribute(key, nodes, data);
}

Exchange::Fence& Exchange::open_fence(const std::string& key, const NodeSet& nodes) {
  const auto [found, is_new] = fences_.try_emplace(key);
  Fence& fence = found->second;
  if (!is_new) return fence;
  for (const NodeIndex member : nodes) {
    if (member.value <= node_) continue;
    const uint32_t hop = tree_next_hop(node_, member.value);
    if (hop > node_) fence.children.insert(hop);
  }
  fence.missing = fence.children.size() + (nodes.contains(NodeIndex(node_)) ? 1 : 0);
  return fence;
}

void Exchange::contribute(const std::string& key, const NodeSet& nodes, std::string_view data) {
  Fence& fence = open_fence(key, nodes);
  fence.data += data;
  if (--fence.missing > 0) return;
  wire::Exchange message;
  wire::Exchange::Fence& whole =
      node_ == 0 ? *message.mutable_release() : *message.mutable_gather();
  whole.set_key(key);
  whole.set_data(std::exchange(fence.data, {}));
  if (node_ == 0) {
    release(std::move(message));
  } else {
    whole.set_nodes(nodes.to_string());
    send(tree_parent(node_), encode_frame(message));
  }
}

void Exchange::release(wire::Exchange message) {
  const auto entry = fences_.extract(message.release().key());
  if (!entry) return;
  const Fence& fence = entry.mapped();
  if (!fence.children.empty()) {
    const std::string frame = encode_frame(message);
    for (const uint32_t child : fence.children) send(child, frame);
  }
  if (fence.done) fence.done(std::move(*message.mutable_release()->mutable_data()));
}

}  // namespace rankd
