#pragma once

#include <cstdint>
#include <functional>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/node_questions.h"
#include "lib/controller/logic/node_table.h"

namespace rankd {

// Passes a client's request to read or remove a detached job's output to the nodes that hold the
// output, and passes their answers back to the client.
class SpoolReads {
 public:
  // kAwait gives no output. It is answered once the node may have output past the offset.
  enum class Mode { kRead, kAwait };

  SpoolReads(Actions& actions, NodeTable& nodes, NodeQuestions& questions)
      : actions_(actions), nodes_(nodes), questions_(questions) {}

  // Unless this fails, the client gets its reply now or when the node answers.
  Result<> read(ClientId client, const Job& job, const v1::ReadOutputRequest& request, Mode mode);
  // The reply comes once every node that is in contact has answered. The reply is a refusal if any
  // part of the output may be left.
  Result<> remove(ClientId client, const Job& job);

 private:
  struct Removal {
    ClientId client;
    size_t unanswered = 0;
    // The first failure.
    Result<> outcome;
  };

  // Gives the message for the node, to fill in. `on_reply` is called once, with a refusal if the
  // node goes out of contact.
  wire::ReadSpool& ask(const Node& node, const Job& job,
                       const std::function<void(wire::Reply)>& on_reply);
  void reply_if_complete(const Removal& removal);

  Actions& actions_;
  NodeTable& nodes_;
  NodeQuestions& questions_;
};

}  // namespace rankd
