#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "lib/base/core/result.h"
#include "lib/base/core/time.h"

namespace rankd {

// Tracks the time limits of one node's open collectives. A node cannot withdraw from a collective,
// since other nodes may already have counted it. So a collective that times out stays open with no
// caller, and the next call with the same name takes it over. That keeps every node's collectives
// in step.
template <typename T>
class CollectiveTimeouts {
 public:
  using Done = std::function<void(Result<T>)>;

  // Registers a call. Returns the callback with which to enter the collective, or nothing if the
  // call takes over a collective that has timed out.
  std::optional<Done> add(const std::string& name, int64_t deadline_ns, Done done) {
    const auto abandoned = std::ranges::find_if(
        open_, [&](const Collective& open) { return !open.done && open.name == name; });
    if (abandoned != open_.end()) {
      *abandoned = {name, deadline_ns, std::move(done)};
      return std::nullopt;
    }
    open_.push_back({name, deadline_ns, std::move(done)});
    return [this, entry = std::prev(open_.end())](Result<T> result) {
      const Done caller = std::move(entry->done);
      open_.erase(entry);
      if (caller) caller(std::move(result));
    };
  }

  void expire(int64_t now_ns) {
    std::list<Done> late;
    for (Collective& open : open_) {
      if (open.deadline_ns > now_ns) continue;
      open.deadline_ns = kNever;
      late.push_back(std::exchange(open.done, nullptr));
    }
    for (const Done& done : late) done(fail_as(ErrorKind::kTimedOut, "the time limit has passed"));
  }

  // The earliest deadline, at which expire() should be called.
  int64_t next_deadline_ns() const {
    int64_t deadline_ns = kNever;
    for (const Collective& open : open_) deadline_ns = std::min(deadline_ns, open.deadline_ns);
    return deadline_ns;
  }

 private:
  struct Collective {
    std::string name;
    int64_t deadline_ns = kNever;
    // Null once the collective has timed out.
    Done done;
  };

  std::list<Collective> open_;
};

}  // namespace rankd
