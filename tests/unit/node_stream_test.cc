#include "lib/net/psk/node_stream.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace rankd {
namespace {

// The sizes of the messages that each write holds.
using Writes = std::vector<std::vector<size_t>>;

class RecordedStream : public RpcStream {
 public:
  explicit RecordedStream(Writes& writes) : writes_(writes) {}

  void listen(Callbacks /*callbacks*/) override {}
  size_t unsent_bytes(uint32_t /*lane*/) const override { return 0; }
  void finish(const Result<>& /*status*/) override {}

 private:
  void enqueue(std::string bytes, uint32_t /*lane*/) override {
    wire::ToNode whole;
    ASSERT_TRUE(whole.ParseFromString(bytes));
    if (whole.batch().empty()) whole.add_batch(bytes);
    std::vector<size_t>& sizes = writes_.emplace_back();
    for (const std::string& part : whole.batch()) {
      wire::ToNode message;
      ASSERT_TRUE(message.ParseFromString(part));
      sizes.push_back(message.fault_stored().size());
    }
  }

  Writes& writes_;
};

Writes send_in_a_row(const std::vector<size_t>& sizes) {
  Writes writes;
  NodeStream stream(std::make_unique<RecordedStream>(writes));
  for (const size_t& size : sizes) {
    wire::ToNode message;
    message.set_fault_stored(std::string(size, 'x'));
    stream.send(message.SerializeAsString(), &size != &sizes.back());
  }
  return writes;
}

TEST(NodeStream, MessagesInARowGoTogether) {
  EXPECT_EQ(send_in_a_row({1, 2, 3}), (Writes{{1, 2, 3}}));
}

TEST(NodeStream, ALongMessageGoesAloneAndInItsTurn) {
  EXPECT_EQ(send_in_a_row({1, 2, 100'000, 3, 4}), (Writes{{1, 2}, {100'000}, {3, 4}}));
  EXPECT_EQ(send_in_a_row({1, 100'000}), (Writes{{1}, {100'000}}));
}

}  // namespace
}  // namespace rankd
