// Parcels and output batches must be what protobuf itself would read and write: a peer may be an
// older program, which does just that.
#include "lib/net/channel/packet_view.h"

#include <gtest/gtest.h>

#include <random>

#include "lib/net/channel/output_batch.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {
namespace {

constexpr int kPacketField = wire::ToShepherd::kPacketFieldNumber;

// Numbers and lengths of every size of varint, and often none.
uint64_t any_number(std::mt19937_64& dice, int most_bits) {
  const auto bits = static_cast<int>(dice() % most_bits);
  return bits == 0 ? 0 : dice() >> (64 - bits);
}

std::string any_bytes(std::mt19937_64& dice, int most_bits) {
  std::string bytes(any_number(dice, most_bits), '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice());
  return bytes;
}

wire::Packet any_packet(std::mt19937_64& dice, int most_length_bits) {
  wire::Packet packet;
  packet.set_from(any_number(dice, 33));
  packet.set_to(any_number(dice, 33));
  packet.set_job(any_number(dice, 65));
  packet.mutable_segment()->set_position(any_number(dice, 65));
  packet.mutable_segment()->set_received(any_number(dice, 65));
  packet.mutable_segment()->set_probe(dice() % 2 == 0);
  packet.mutable_segment()->set_payload(any_bytes(dice, most_length_bits));
  return packet;
}

std::string plain_bytes(const PacketView& view) {
  wire::Packet plain;
  plain.set_from(view.from().to_wire());
  plain.set_to(view.to().to_wire());
  plain.set_job(view.job().value);
  *plain.mutable_segment() = view.segment();
  plain.mutable_segment()->set_payload(std::string(view.payload()));
  return plain.SerializeAsString();
}

TEST(PacketView, ReadsAndWritesWhatProtobufDoes) {
  std::mt19937_64 dice(1);
  for (int round = 0; round < 500; ++round) {
    wire::ToShepherd message;
    const std::string packet =
        (*message.mutable_packet() = any_packet(dice, 17)).SerializeAsString();
    const std::string theirs = message.SerializeAsString();
    const PacketView view = PacketView::find(theirs, kPacketField).value();
    ASSERT_EQ(plain_bytes(view), packet);
    ASSERT_TRUE(view.payload().empty() || theirs.contains(view.payload()));

    const Envelope envelope = view.as_field(kPacketField);
    ASSERT_EQ(envelope.content().data(), view.payload().data());
    const std::string ours = envelope.joined();
    ASSERT_TRUE(message.ParseFromString(ours));
    ASSERT_EQ(message.packet().SerializeAsString(), packet);
    ASSERT_EQ(plain_bytes(PacketView::find(ours, kPacketField).value()), packet);
  }
}

TEST(PacketView, AgreesWithProtobufOnDamagedBytes) {
  std::mt19937_64 dice(2);
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string bytes = any_packet(dice, 4).SerializeAsString();
    bytes[dice() % bytes.size()] = static_cast<char>(dice());
    if (dice() % 4 == 0) bytes.resize(dice() % bytes.size());
    wire::Packet packet;
    if (!packet.ParseFromString(bytes)) continue;
    ++accepted;
    const std::optional<PacketView> view = PacketView::decode(bytes);
    ASSERT_TRUE(view) << round;
    ASSERT_EQ(view.value().to().to_wire(), packet.to());
    ASSERT_EQ(view.value().segment().position(), packet.segment().position());
    // A group hides the payload, and no program writes one.
    if (!view.value().payload().empty()) {
      ASSERT_EQ(view.value().payload(), packet.segment().payload());
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST(PacketView, IsNotFoundInAnotherMessageOrACutOne) {
  wire::ToShepherd message;
  message.mutable_order()->set_finish(true);
  EXPECT_FALSE(PacketView::find(message.SerializeAsString(), kPacketField));
  message.mutable_packet()->mutable_segment()->set_payload("whole");
  const std::string bytes = message.SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(PacketView::find(std::string_view(bytes).substr(0, size), kPacketField));
  }
}

TEST(OutputBatch, ReadsAndWritesWhatProtobufDoes) {
  std::mt19937_64 dice(3);
  wire::OutputBatch wanted;
  std::string ours;
  for (int count = 0; count < 200; ++count) {
    v1::Output& output = *wanted.add_output();
    output.set_rank(any_number(dice, 33));
    output.set_stream(dice() % 2 == 0 ? v1::STREAM_STDOUT : v1::STREAM_STDERR);
    output.set_time_ns(static_cast<int64_t>(any_number(dice, 65)));
    const std::string start = any_bytes(dice, 9);
    const std::string rest = any_bytes(dice, 16) + "\n";
    append_output(ours, output, Envelope(rest).after(start));
    output.set_data(start + rest);
  }
  const std::string theirs = wanted.SerializeAsString();
  wire::OutputBatch parsed;
  ASSERT_TRUE(parsed.ParseFromString(ours));
  EXPECT_TRUE(parsed.SerializeAsString() == theirs);

  for (const std::string& batch : {ours, theirs}) {
    parsed.Clear();
    for_each_output(batch, [&](const v1::Output& label, std::string_view data) {
      (*parsed.add_output() = label).set_data(std::string(data));
    });
    EXPECT_TRUE(parsed.SerializeAsString() == theirs);
  }
}

}  // namespace
}  // namespace rankd
