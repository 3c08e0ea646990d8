#pragma once

#include <cstddef>
#include <functional>
#include <map>

#include "lib/controller/store/committer.h"

namespace rankd {

// Keeps a refused request from having any effect. The controller can take back a job whose commit
// has failed, but not a drain, a signal or the like. So such a request first waits for a write to
// the store, and is refused if that fails. Should its own commit fail even so, its answer waits.
class WriteGate {
 public:
  // Gets the reason for a refusal, if there is one.
  using OnTurn = std::function<void(const Result<>& writable)>;

  explicit WriteGate(Committer& committer) : committer_(committer) {}

  // Whether the request must go through enqueue(). It must also stay behind its client's others.
  bool must_wait(ClientId client, const wire::Request& request) const {
    return waiting_.contains(client) || (!committer_.failure() && cannot_be_undone(request));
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
  static bool cannot_be_undone(const wire::Request& request) {
    return request.has_signal_job() || request.has_cancel_job() || request.has_drain_nodes() ||
           request.has_forget_nodes() || request.has_create_allocation() ||
           request.has_resize_allocation() || request.has_release_allocation() ||
           request.has_revoke();
  }

  Committer& committer_;
  // How many requests each client has here.
  std::map<ClientId, size_t> waiting_;
};

}  // namespace rankd
