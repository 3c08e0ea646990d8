#pragma once

#include <functional>
#include <memory>

#include "lib/base/loop/worker.h"
#include "lib/controller/store/database.h"
#include "lib/net/certs/known_revocations.h"
#include "lib/net/grpc/rpc.h"
#include "lib/service/config/config.h"

namespace rankd {

// What a standby does with the database until it serves. The standby learns of revocations, and
// finishes the accounting lines that it was writing when it last served. This object must last
// until the process exits.
class StandbyDuties {
 public:
  StandbyDuties(Loop& loop, const ControllerConfig& config, Rpc& rpc,
                std::function<bool()> is_serving);

 private:
  void poll();
  Result<std::vector<std::string>> visit_database();

  Loop& loop_;
  const ControllerConfig& config_;
  Rpc& rpc_;
  std::function<bool()> is_serving_;
  KnownRevocations revocations_;
  // Only the worker's thread uses the database. Null while there is no connection.
  std::unique_ptr<Database> database_;
  Timer timer_;
  Worker worker_;
};

}  // namespace rankd
