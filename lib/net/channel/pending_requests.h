// A shepherd's requests to the controller that have no answer yet. This class does no I/O.
//
// A request or its answer is lost whenever a daemon restarts or a link breaks. The controller
// carries out a repeated request only once, so open requests are sent again until the controller is
// back. Every request ends in one answer, which is a refusal if the request is too large or the
// controller stays away.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "lib/base/core/time.h"
#include "rankd/wire/dynamic.pb.h"

namespace rankd {

// The longest message that rankd takes from a shepherd.
inline constexpr size_t kLongestShepherdFrame = 8 << 20;

class PendingRequests {
 public:
  // The rest of a frame is left for the fields that this class adds.
  static constexpr size_t kLongestRequest = kLongestShepherdFrame - (4 << 10);
  static constexpr int64_t kOutageLimit = 30 * kSecond;

  using OnAnswer = std::function<void(wire::Answer)>;
  struct Callbacks {
    // If the request cannot reach the controller, the host must call link_lost(), but not from
    // inside this callback.
    std::function<void(const wire::RankRequest&)> send;
    // Called before open requests are refused. The controller may have carried them out.
    std::function<void()> on_giving_up;
  };

  explicit PendingRequests(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // `on_answer` is null for a request that has no answer.
  void ask(wire::RankRequest request, OnAnswer on_answer);
  void handle_answer(wire::Answer answer);

  // Call this when the way to the controller breaks. Requests that were sent may not have arrived,
  // and no answer to them will.
  void link_lost(int64_t now_ns);
  // When repeat() is next to be called, or kNever.
  int64_t due_ns() const { return due_ns_; }
  void repeat();

 private:
  struct Open {
    wire::RankRequest request;
    OnAnswer on_answer;
  };

  void give_up();

  Callbacks callbacks_;
  uint64_t last_serial_ = 0;
  std::map<uint64_t, Open> open_;
  // The serials of the answers that have arrived. The controller keeps an answer until the next
  // request acknowledges it.
  std::vector<uint64_t> answered_;
  int64_t due_ns_ = kNever;
  int64_t outage_start_ns_ = 0;
  int64_t outage_over_ns_ = INT64_MIN;
};

}  // namespace rankd
