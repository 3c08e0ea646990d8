#pragma once

#include <functional>

#include "lib/shepherd/ranks/framework_variables.h"
#include "lib/shepherd/ranks/ports.h"
#include "lib/shepherd/ranks/preload_folder.h"
#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// What some jobs must get from other nodes before their ranks can start: the preloaded files, and
// then the place at which a framework's ranks meet.
class Preparation {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, perhaps before begin() returns.
    std::function<void(Result<>)> on_done;
  };

  Preparation(Loop& loop, WireupEngine& wireup, Ports& ports, Callbacks callbacks);

  void begin() { files_.fill(); }
  PreloadFolder& files() { return files_; }
  const Coordinator& coordinator() const { return master_; }

 private:
  void handle_files(Result<> filled);
  Result<> agree_on_master();

  WireupEngine& wireup_;
  Ports& ports_;
  Callbacks callbacks_;
  PreloadFolder files_;
  Coordinator master_;
};

}  // namespace rankd
