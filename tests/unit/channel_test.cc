// Channels and the exchange of wire-up data, over paths that lose and repeat packets.
#include "lib/net/channel/channel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "lib/model/job/tree.h"
#include "lib/net/channel/exchange.h"

namespace rankd {
namespace {

constexpr size_t kWindow = Channel::kSmallestWindow;

// Keeps order, as every real path does.
template <typename Item>
class LossyPath {
 public:
  LossyPath(uint32_t seed, uint32_t loss_percent) : dice_(seed), loss_percent_(loss_percent) {}

  void put(Item item) {
    if (dice_() % 100 < loss_percent_) return;
    if (dice_() % 200 < loss_percent_) items_.push_back(item);
    items_.push_back(std::move(item));
  }
  void lose_everything() { items_.clear(); }
  // False if it is empty.
  bool deliver_one(const auto& receive) {
    if (items_.empty()) return false;
    Item item = std::move(items_.front());
    items_.pop_front();
    receive(std::move(item));
    return true;
  }

 private:
  std::mt19937 dice_;
  uint32_t loss_percent_;
  std::deque<Item> items_;
};

// One end of a channel, with what it has sent and received.
struct End {
  End(uint32_t seed, uint32_t loss_percent,
      Channel::Acknowledge acknowledge = Channel::Acknowledge::kAtOnce)
      : out(seed, loss_percent),
        channel(
            kWindow,
            [this](wire::Segment segment, std::string_view payload) {
              payload_bytes += payload.size();
              segment.set_payload(std::string(payload));
              ++segments;
              out.put(std::move(segment));
            },
            acknowledge) {}

  void send(const std::string& message) { channel.send(sent.emplace_back(message)); }
  bool receive_from(End& peer) {
    return peer.out.deliver_one([this](const wire::Segment& segment) {
      if (!channel.receive(segment, segment.payload())) return;
      unconsumed += received.emplace_back(segment.payload()).size();
    });
  }
  void consume() { channel.consume(std::exchange(unconsumed, 0)); }

  LossyPath<wire::Segment> out;
  Channel channel;
  std::vector<std::string> sent;
  std::vector<std::string> received;
  size_t unconsumed = 0;
  size_t payload_bytes = 0;
  size_t segments = 0;
};

void deliver_all(End& left, End& right) {
  while (left.receive_from(right) || right.receive_from(left)) {
  }
}

TEST(Channel, DeliversEachMessageOnceAndInOrderBothWays) {
  constexpr size_t kLongest = 20'000;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    using enum Channel::Acknowledge;
    End left(seed, seed % 40, seed % 2 == 0 ? kAtOnce : kByNextTick);
    End right(~seed, seed % 40, seed % 3 == 0 ? kAtOnce : kByNextTick);
    for (int step = 0; step < 600; ++step) {
      const bool is_left = dice() % 2 == 0;
      End& end = is_left ? left : right;
      const uint32_t choice = dice() % 100;
      if (choice < 15) {
        end.send(std::to_string(step) + std::string(dice() % kLongest, 'x'));
      } else if (choice < 25) {
        end.consume();
      } else if (choice < 35) {
        end.channel.tick();
      } else if (choice == 35) {
        end.out.lose_everything();
      } else {
        end.receive_from(is_left ? right : left);
      }
      ASSERT_LE(end.unconsumed, kWindow + kLongest + 3);
    }
    for (int ticks = 0; !left.channel.settled() || !right.channel.settled(); ++ticks) {
      ASSERT_LT(ticks, 100'000);
      for (End* end : {&left, &right}) {
        end->consume();
        end->channel.tick();
      }
      deliver_all(left, right);
    }
    ASSERT_TRUE(right.received == left.sent && left.received == right.sent);
  }
}

TEST(Channel, AnswersCarryTheAcknowledgementsThatCanWait) {
  End left(0, 0, Channel::Acknowledge::kByNextTick);
  End right(0, 0, Channel::Acknowledge::kByNextTick);
  for (int turn = 0; turn < 10; ++turn) {
    left.send("question");
    left.channel.tick();
    deliver_all(left, right);
    right.send("answer");
    deliver_all(left, right);
  }
  EXPECT_EQ(left.segments + right.segments, 20);
  EXPECT_FALSE(left.channel.settled());
  left.channel.tick();
  deliver_all(left, right);
  EXPECT_TRUE(left.channel.settled() && right.channel.settled());
}

TEST(Channel, AStalledReaderStopsTheWriterAndNothingIsSentTwice) {
  End writer(0, 0);
  End reader(0, 0);
  for (int count = 0; count < 256; ++count) writer.send(std::string(1024, 'x'));
  for (int ticks = 0; ticks < 1000; ++ticks) {
    writer.channel.tick();
    deliver_all(writer, reader);
  }
  EXPECT_EQ(reader.unconsumed, kWindow);
  EXPECT_FALSE(writer.channel.has_room());
  while (reader.unconsumed > 0) {
    reader.consume();
    deliver_all(writer, reader);
  }
  EXPECT_TRUE(writer.channel.settled());
  EXPECT_EQ(writer.payload_bytes, 256 * 1024);
}

TEST(Channel, SendsOnlyProbesIntoASlowPath) {
  End writer(0, 0);
  End reader(0, 0);
  writer.send("once");
  for (int ticks = 0; ticks < 500; ++ticks) writer.channel.tick();
  deliver_all(writer, reader);
  EXPECT_EQ(reader.received, writer.sent);
  EXPECT_EQ(writer.payload_bytes, 4);
}

TEST(Channel, AcknowledgesALongMessageOnceAndAlsoWhileItIsUnread) {
  End writer(0, 0);
  End reader(0, 0);
  writer.send(std::string(kWindow / 2, 'x'));
  reader.receive_from(writer);
  reader.consume();
  EXPECT_TRUE(writer.receive_from(reader));
  EXPECT_TRUE(writer.channel.settled());
  EXPECT_FALSE(writer.receive_from(reader));

  writer.send(std::string(kWindow / 2, 'x'));
  writer.channel.tick();
  deliver_all(writer, reader);
  EXPECT_TRUE(writer.channel.delivered());
}

// A job's nodes, each with its Exchange.
class Tree {
 public:
  Tree(uint32_t count, uint32_t seed, uint32_t loss_percent)
      : path_(seed, loss_percent), sent_bytes_(count) {
    for (uint32_t node = 0; node < count; ++node) {
      const auto transmit = [this, node, count](const PacketView& packet) {
        if (lost_.contains(NodeIndex(node)) ||
            lost_.contains(NodeIndex(packet.to().node().value())))
          return;
        // A node is told the addresses of no others.
        EXPECT_EQ(
            std::ranges::count(tree_neighbours(node, count, lost_), packet.to().node().value()), 1);
        sent_bytes_[node] += packet.payload().size();
        path_.put(packet.as_field(1).joined());
      };
      const auto on_fetch = [node](Rank rank, const wire::AwaitedKey& /*awaited*/,
                                   const Exchange::FetchDone& done) {
        done(-static_cast<int>(node), fmt::format("rank {} of node {}", rank.value, node));
      };
      nodes_.emplace_back(node, count, Exchange::Callbacks{transmit, on_fetch});
    }
  }

  Exchange& operator[](uint32_t node) { return nodes_[node]; }
  size_t sent_bytes(uint32_t node) const { return sent_bytes_[node]; }

  void deliver(size_t most_packets) {
    const auto receive = [this](const std::string& message) {
      const PacketView packet = PacketView::find(message, 1).value();
      nodes_[packet.to().node().value()].receive(packet);
    };
    while (most_packets-- > 0 && path_.deliver_one(receive)) {
    }
  }

  void settle() {
    for (int ticks = 0; !is_settled(); ++ticks) {
      ASSERT_LT(ticks, 100'000);
      for (Exchange& node : nodes_) node.tick();
      deliver(SIZE_MAX);
    }
  }

  // The others hear of it one by one, while packets flow.
  void lose(uint32_t lost_node) {
    lost_.insert(NodeIndex(lost_node));
    for (Exchange& node : nodes_) {
      node.lose_nodes(lost_);
      deliver(3);
    }
  }

 private:
  bool is_settled() const {
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (!lost_.contains(NodeIndex(node)) && !nodes_[node].settled()) return false;
    }
    return true;
  }

  LossyPath<std::string> path_;
  std::vector<size_t> sent_bytes_;
  std::deque<Exchange> nodes_;
  NodeSet lost_;
};

NodeSet first_nodes(uint32_t count) {
  NodeSet nodes;
  nodes.insert(NodeIndex(0), NodeIndex(count - 1));
  return nodes;
}

// The members enter in a random order, and each must get every part once, and only at the end.
void check_fence(Tree& tree, const NodeSet& members, std::mt19937& dice) {
  std::vector<NodeIndex> order(members.begin(), members.end());
  std::ranges::shuffle(order, dice);
  std::vector<std::string> results;
  for (const NodeIndex node : order) {
    if (node == order.back()) tree.settle();
    ASSERT_TRUE(results.empty());
    tree[node.value].fence(
        members.to_string(), members, fmt::format("{},", node.value),
        [&](std::optional<std::string> all) { results.push_back(std::move(all).value()); });
  }
  tree.settle();
  ASSERT_EQ(results.size(), members.size());
  EXPECT_EQ(std::ranges::count(results, results[0]), members.size());
  EXPECT_EQ(std::ranges::count(results[0], ','), members.size());
  results[0].pop_back();
  EXPECT_EQ(NodeSet::parse(results[0]).value(), members);
}

TEST(Exchange, AFenceGivesEveryNodeEveryPart) {
  std::mt19937 dice(1);
  // The last is the smallest tree of four levels.
  for (const uint32_t count : {1U, 2U, 33U, 34U, 100U, 2 + kFanOut + kFanOut * kFanOut}) {
    SCOPED_TRACE(count);
    Tree tree(count, count, count > 100 ? 1 : 20);
    for (int round = 0; round < 2; ++round) check_fence(tree, first_nodes(count), dice);
  }
}

TEST(Exchange, AFenceOfSomeNodesPassesThroughTheOthers) {
  constexpr uint32_t kCount = 120;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    Tree tree(kCount, seed, 15);
    for (int round = 0; round < 3; ++round) {
      NodeSet members;
      for (size_t draws = 2 + dice() % 6; draws > 0; --draws) {
        members.insert(NodeIndex(dice() % kCount));
      }
      check_fence(tree, members, dice);
    }
  }
}

TEST(Exchange, FencesThatOverlapInTimeDoNotMix) {
  constexpr uint32_t kCount = 40;
  Tree tree(kCount, 1, 20);
  uint32_t done = 0;
  for (uint32_t node = 0; node < kCount; ++node) {
    // Groups may be entered in any order, and one group's fences match up in order.
    for (const char part : std::string_view(node % 2 == 0 ? "abC" : "Cab")) {
      tree[node].fence(part == 'C' ? "second" : "first", first_nodes(kCount), {&part, 1},
                       [&done, part](const std::optional<std::string>& all) {
                         EXPECT_EQ(all, std::string(kCount, part));
                         ++done;
                       });
    }
  }
  tree.settle();
  EXPECT_EQ(done, 3 * kCount);
}

TEST(Exchange, AFetchReachesAnyNodeAndIsAnsweredOnce) {
  constexpr uint32_t kCount = 1100;
  Tree tree(kCount, 1, 10);
  std::mt19937 dice(1);
  std::vector<int> answers(200);
  for (uint32_t rank = 0; rank < answers.size(); ++rank) {
    const uint32_t owner = dice() % kCount;
    tree[rank == 0 ? owner : dice() % kCount].fetch(
        owner, Rank(rank), [&answers, rank, owner](int status, const std::string& data) {
          EXPECT_EQ(status, -static_cast<int>(owner));
          EXPECT_EQ(data, fmt::format("rank {} of node {}", rank, owner));
          ++answers[rank];
        });
  }
  tree.settle();
  EXPECT_EQ(answers, std::vector<int>(answers.size(), 1));
}

// Nodes 0 to 2 have children, and are lost at any point of two fences in a row.
TEST(Exchange, SurvivorsFinishFencesAndFetchesWhenInnerNodesAreLost) {
  constexpr uint32_t kCount = 100;
  const NodeSet members = first_nodes(kCount) - first_nodes(3);
  for (uint32_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 dice(seed);
    Tree tree(kCount, seed, seed % 2 * 10);
    size_t done = 0;
    for (const NodeIndex node : members) {
      for (const char part : {'a', 'b'}) {
        tree[node.value].fence("rest", members, {&part, 1},
                               [&, part](const std::optional<std::string>& all) {
                                 EXPECT_EQ(all, std::string(members.size(), part));
                                 ++done;
                               });
      }
      tree[node.value].fetch(kCount - 1, Rank(0), [&](int /*status*/, const std::string& data) {
        EXPECT_EQ(data, "rank 0 of node 99");
        ++done;
      });
    }
    for (int losses = 0; losses < 3; ++losses) {
      tree.deliver(dice() % 600);
      tree.lose(dice() % 3);
    }
    tree.settle();
    EXPECT_EQ(done, 3 * members.size());
  }
}

TEST(Exchange, WhatNeedsALostNodeFails) {
  Tree tree(3, 1, 0);
  int failures = 0;
  const auto count_fence = [&](const std::optional<std::string>& all) { failures += all ? 0 : 1; };
  const auto count_fetch = [&](int status, const std::string& /*data*/) {
    failures += status == kFetchUnreachable ? 1 : 0;
  };
  for (const bool is_lost : {false, true}) {
    if (is_lost) tree.lose(2);
    tree[1].fence("all", first_nodes(3), "", count_fence);
    tree[1].fetch(2, Rank(0), count_fetch);
  }
  tree.settle();
  EXPECT_EQ(failures, 4);
}

TEST(Exchange, CarriesAFenceOf64MiB) {
  constexpr size_t kPart = 32 << 20;
  Tree tree(2, 1, 2);
  const std::array parts{std::string(kPart, 'a'), std::string(kPart, 'b')};
  int done = 0;
  for (const uint32_t node : {0, 1}) {
    tree[node].fence(
        "all", first_nodes(2), parts.at(node), [&](const std::optional<std::string>& data) {
          const std::string_view all = data.value();
          EXPECT_TRUE(all.substr(0, kPart) == parts[0] && all.substr(kPart) == parts[1]);
          ++done;
        });
  }
  tree.settle();
  EXPECT_EQ(done, 2);
}

TEST(Exchange, ANodeSendsAFencesDataAtMostOnceToEachNeighbour) {
  constexpr uint32_t kCount = 300;
  constexpr size_t kPart = 100;
  constexpr size_t kFraming = 64;
  Tree tree(kCount, 1, 0);
  uint32_t done = 0;
  for (uint32_t node = 0; node < kCount; ++node) {
    tree[node].fence("all", first_nodes(kCount), std::string(kPart, 'x'),
                     [&](const std::optional<std::string>& all) {
                       done += all.value().size() == kCount * kPart ? 1 : 0;
                     });
  }
  tree.settle();
  EXPECT_EQ(done, kCount);
  for (uint32_t node = 0; node < kCount; ++node) {
    const size_t neighbours = tree_neighbours(node, kCount).size();
    EXPECT_LE(neighbours, kFanOut + 1);
    EXPECT_LE(tree.sent_bytes(node), neighbours * (kCount * kPart + kFraming));
  }
  EXPECT_LE(tree.sent_bytes(kCount - 1), kPart + kFraming);
}

}  // namespace
}  // namespace rankd
