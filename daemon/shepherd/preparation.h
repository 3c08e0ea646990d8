#pragma once

#include <functional>
#include <optional>

#include "lib/ranks/ports.h"
#include "lib/ranks/preload_receiver.h"
#include "lib/ranks/torch_variables.h"
#include "lib/wireup/engine.h"

namespace rankd {

// What some jobs must get from other nodes before their ranks can start: the preloaded files, and
// then the place at which PyTorch's ranks meet.
class Preparation {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, perhaps before begin() returns.
    std::function<void(Result<>)> on_done;
  };

  Preparation(Loop& loop, WireupEngine& wireup, Ports& ports, Callbacks callbacks)
      : loop_(loop), wireup_(wireup), ports_(ports), callbacks_(std::move(callbacks)) {}

  void begin();
  // Takes a packet of the preload channel.
  void take_packet(const PacketView& packet) {
    if (files_) files_->take_packet(packet);
  }
  const TorchMaster& torch_master() const { return master_; }

 private:
  Result<> agree_on_master();

  Loop& loop_;
  WireupEngine& wireup_;
  Ports& ports_;
  Callbacks callbacks_;
  std::optional<PreloadReceiver> files_;
  TorchMaster master_;
};

}  // namespace rankd
