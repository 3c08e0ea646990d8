#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/core/backoff.h"
#include "lib/net/grpc/rpc.h"

namespace rankd {

// Knows which of several controllers serves. It keeps a call open to each, on which a standby says
// when it has taken over. So a node leaves a suspended controller without waiting for its silence,
// and a takeover needs no new handshakes.
class ControllerChoice {
 public:
  struct Candidate {
    Candidate(ControllerChoice& choice, std::string where);

    std::string address;
    std::unique_ptr<RpcStream> call;
    // Why this controller does not serve. Empty if it says that it does.
    std::string why_not = "it has not answered yet";
    uint64_t epoch = 0;
    Timer retry;
  };

  ControllerChoice(Loop& loop, Rpc& rpc, const std::vector<std::string>& addresses,
                   std::function<void()> on_change);
  ControllerChoice(const ControllerChoice&) = delete;

  // Of the controllers that say that they serve, the one with the highest epoch. Null if none does.
  const Candidate* serving() const;
  // For a message: the address of each controller that does not serve, with the reason.
  std::string reasons() const;
  // Forgets what the controller at `address` has said, and asks it again on a new connection.
  void doubt(const std::string& address, const std::string& why);

 private:
  void ask(Candidate& candidate);
  void drop(Candidate& candidate, const std::string& why);

  Loop& loop_;
  Rpc& rpc_;
  std::function<void()> on_change_;
  std::list<Candidate> candidates_;
  Backoff backoff_{Backoff::Pause(600), Backoff::Pause(600)};
};

}  // namespace rankd
