#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/node_table.h"

namespace rankd {

// Passes a client's request to read or remove a detached job's output to the nodes that hold it,
// and their answer back to the client.
class SpoolReads {
 public:
  // The second is answered only once the node may have more than `offset`.
  enum class Mode { kRead, kAwait };

  SpoolReads(Actions& actions, NodeTable& nodes) : actions_(actions), nodes_(nodes) {}

  // Unless this fails, the client gets its reply now or when the node answers.
  Result<> read(ClientId client, const Job& job, const v1::ReadOutputRequest& request, Mode mode);
  // The reply comes once every node that is in contact has answered. It is a refusal if any part of
  // the output may be left.
  Result<> remove(ClientId client, const Job& job);
  void handle_answer(LinkId link, wire::ClientReply message);
  // Refuses the requests that were waiting for that link's node.
  void link_gone(LinkId link);

 private:
  struct Removal {
    size_t unanswered = 0;
    // The first failure.
    Result<> outcome;
  };
  struct Read {
    ClientId client;
    LinkId link;
    // The job had ended on that node when it was asked, so its spool will not grow.
    bool node_done = false;
    // These two are set where the request is one node's part of a removal.
    std::shared_ptr<Removal> removal;
    std::string host;
  };

  wire::ReadSpool& ask(Read read, const Job& job);
  void answer(const Read& read, wire::Reply reply);
  void settle(ClientId client, const Removal& removal);

  Actions& actions_;
  NodeTable& nodes_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Read> reads_;
};

}  // namespace rankd
