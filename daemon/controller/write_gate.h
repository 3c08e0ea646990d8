#pragma once

#include <cstddef>
#include <functional>
#include <map>

#include "lib/controller/store/committer.h"
#include "lib/model/job/request_properties.h"

namespace rankd {

// Keeps a refused request from having any effect. The controller can take back a job whose commit
// has failed, but not a drain or a signal. So such a request first waits for a trial write to the
// store, and is refused if the write fails. If the request's own commit then fails, its reply
// waits.
class WriteGate {
 public:
  // Called when the request's turn has come. A failure is the reason to refuse the request.
  using OnTurn = std::function<void(const Result<>& writable)>;

  explicit WriteGate(Committer& committer) : committer_(committer) {}

  // Whether the request must go through enqueue(). Any request must if its client has others
  // waiting, so that their order is kept.
  bool must_wait(ClientId client, const wire::Request& request) const {
    const bool needs_trial =
        properties_of(request).effect == RequestProperties::Effect::kAfterTrialWrite;
    return waiting_.contains(client) || (!committer_.failure() && needs_trial);
  }
  void enqueue(ClientId client, OnTurn on_turn) {
    ++waiting_[client];
    committer_.check_writable(
        [this, client, on_turn = std::move(on_turn)](const Result<>& writable) {
          if (--waiting_[client] == 0) waiting_.erase(client);
          on_turn(writable);
        });
  }

 private:
  Committer& committer_;
  // How many requests each client has waiting at the gate.
  std::map<ClientId, size_t> waiting_;
};

}  // namespace rankd
