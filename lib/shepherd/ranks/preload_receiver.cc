#include "lib/shepherd/ranks/preload_receiver.h"

#include <algorithm>

#include "lib/base/loop/frame.h"
#include "lib/base/os/files.h"
#include "lib/model/job/tree.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {
namespace {

// How long to wait for data. A parent node in the tree may be lost in a job that goes on without
// it.
constexpr std::chrono::seconds kStallLimit(120);
constexpr std::chrono::milliseconds kChannelTick(Channel::kTickMs);

}  // namespace

PreloadReceiver::PreloadReceiver(Loop& loop, const JobMap& map, Callbacks callbacks)
    : folder_(map.launch.preload_folder()),
      callbacks_(std::move(callbacks)),
      source_(map.launch.node() == 0 ? Endpoint::launcher()
                                     : Endpoint::of_node(tree_parent(map.launch.node()))),
      from_source_(make_channel(source_)),
      writer_(folder_, FileWriter::Readers::kOwner, "the preloaded file"),
      tick_timer_(loop, [this] { tick(); }),
      stall_timer_(loop, [this] {
        finish(fail("no more of the preloaded files has come for {} s", kStallLimit.count()));
      }) {
  for (const uint32_t node : tree_neighbours(map.launch.node(), map.hosts.size())) {
    const Endpoint peer = Endpoint::of_node(node);
    if (peer != source_) children_.emplace(peer, make_channel(peer));
  }
  stall_timer_.start(kStallLimit);
}

Channel PreloadReceiver::make_channel(Endpoint peer) {
  return {kPreloadWindow, [this, peer](wire::Segment segment, std::string_view payload) {
            segment.set_preload(true);
            callbacks_.transmit(PacketView(peer, std::move(segment), payload));
          }};
}

void PreloadReceiver::handle_packet(const PacketView& packet) {
  if (const auto child = children_.find(packet.from()); child != children_.end()) {
    child->second.receive(packet.segment(), {});
  } else if (packet.from() == source_ && from_source_.receive(packet.segment(), packet.payload())) {
    unconsumed_ += packet.payload().size();
    if (!children_.empty()) {
      const auto copy = Channel::share(std::string(packet.payload()));
      for (auto& [peer, channel] : children_) channel.send_shared(copy);
    }
    tick_timer_.start_unless_running(kChannelTick);
    stall_timer_.start(kStallLimit);
    wire::FilePiece piece;
    const Result<> written = !is_done_ && decode_message(piece, packet.payload())
                                 ? writer_.write(piece)
                                 : fail("the preloaded files have arrived damaged");
    if (!written || piece.last()) finish(written);
  }
  if (std::ranges::all_of(children_, [](const auto& entry) { return entry.second.has_room(); }))
    from_source_.consume(std::exchange(unconsumed_, 0));
}

void PreloadReceiver::finish(Result<> result) {
  stall_timer_.stop();
  if (std::exchange(is_done_, true)) return;
  if (result) result = make_directories(folder_, 0700);
  callbacks_.on_done(std::move(result));
}

void PreloadReceiver::tick() {
  for (auto& [peer, channel] : children_) {
    channel.tick();
    if (!channel.settled()) tick_timer_.start_unless_running(kChannelTick);
  }
}

}  // namespace rankd
