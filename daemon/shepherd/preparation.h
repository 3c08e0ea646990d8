#pragma once

#include <functional>
#include <optional>

#include "daemon/shepherd/host_check.h"
#include "lib/shepherd/ranks/framework_variables.h"
#include "lib/shepherd/ranks/ports.h"
#include "lib/shepherd/ranks/preload_folder.h"
#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// What some jobs must get from other nodes before their ranks can start: the preloaded files, then
// the word that every host has passed the job's check, and last the place at which a framework's
// ranks meet.
class Preparation {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, perhaps before begin() returns. If only other hosts fail the check, it is not
    // called, and the order to stop follows.
    std::function<void(Result<>)> on_done;
  };

  Preparation(Loop& loop, WireupEngine& wireup, Ports& ports, Callbacks callbacks);

  void begin(bool standalone);
  // Kills a check that still runs.
  void end_check() { check_.reset(); }
  bool runs_check_as(pid_t pid) const { return check_ && check_->owns(pid); }
  // Why this host has failed the check, if it has. Its ranks must then not start.
  const std::optional<Error>& check_failure() const { return check_failure_; }
  PreloadFolder& files() { return files_; }
  const Coordinator& coordinator() const { return master_; }

 private:
  void handle_files(Result<> filled);
  void handle_check(const Result<>& checked);
  void meet();
  Result<> agree_on_master();

  Loop& loop_;
  WireupEngine& wireup_;
  Ports& ports_;
  Callbacks callbacks_;
  PreloadFolder files_;
  Coordinator master_;
  bool standalone_ = false;
  std::optional<HostCheck> check_;
  std::optional<Error> check_failure_;
};

}  // namespace rankd
