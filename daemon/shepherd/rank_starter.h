#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/shepherd/orphans.h"
#include "lib/shepherd/pmi/pmi_server.h"
#include "lib/shepherd/pmix/pmix_server.h"
#include "lib/shepherd/ranks/input.h"
#include "lib/shepherd/ranks/output.h"
#include "lib/shepherd/ranks/ports.h"
#include "lib/shepherd/ranks/rank_setup.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// The descriptors that rankrun has inherited: the shepherd's number for each of rankrun's.
using InheritedDescriptors = std::map<uint32_t, int>;

// Gives each of a node's ranks its command, variables, streams and wire-up, and starts it. The
// parts that it is given must outlive it.
class RankStarter {
 public:
  struct Parts {
    const JobMap& map;
    Ranks& ranks;
    OutputCollector& output;
    InputFeeder& input;
    WireupEngine& wireup;
    PmiServer& pmi;
    PmixServer& pmix;
    Ports& ports;
    Orphans& orphans;
    const InheritedDescriptors& inherited;
    bool standalone = false;
    bool watches_crashes = false;
    // Called after each batch of ranks has started.
    std::function<void()> on_batch;
    // Called if the PMIx server fails after start() has returned.
    std::function<void(const Error&)> on_failure;
  };

  explicit RankStarter(Parts parts) : parts_(std::move(parts)), map_(parts_.map) {}
  RankStarter(const RankStarter&) = delete;

  // Starts the local ranks from `next` on. After a failure, `next` is the first that has not
  // started.
  Result<> start(const Coordinator& coordinator, uint32_t& next);
  // The request for another command in the surroundings of a rank that has started.
  Result<SpawnRequest> beside_rank(uint32_t local, std::vector<std::string> argv);

 private:
  Result<std::vector<Fd>> open_streams(uint32_t local, bool reads_input);
  Result<std::vector<Fd>> open_pty(uint32_t local);
  Result<> add_inherited_descriptors(std::vector<Fd>& fds) const;

  Parts parts_;
  const JobMap& map_;
  // These two are set as the ranks start. The ports are by local rank.
  std::optional<RankSetup> setup_;
  std::vector<uint32_t> rank_ports_;
};

}  // namespace rankd
