#pragma once

#include <cstdint>
#include <map>

#include "lib/control/job.h"
#include "lib/control/node_table.h"

namespace rankd {

// Passes a client's request for a detached job's output to the node that holds it, and that node's
// answer back to the client.
class SpoolReads {
 public:
  // The second is answered only once the node may have more than `offset`.
  enum class Mode { kRead, kAwait };

  SpoolReads(Actions& actions, NodeTable& nodes) : actions_(actions), nodes_(nodes) {}

  // Unless this fails, the client gets its reply now or when the node answers.
  Result<> read(ClientId client, const Job& job, const v1::ReadOutputRequest& request, Mode mode);
  void take_answer(LinkId link, wire::ClientReply answer);
  // Refuses the reads that were waiting for that link's node.
  void link_gone(LinkId link);

 private:
  struct Read {
    ClientId client;
    LinkId link;
    // The job had ended on that node when it was asked, so its spool will not grow.
    bool node_done = false;
  };

  Actions& actions_;
  NodeTable& nodes_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Read> reads_;
};

}  // namespace rankd
