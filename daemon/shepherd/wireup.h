#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/channel/exchange.h"

namespace rankd {

// What the PMIx and PMI-1 servers need of the job. They call it on the loop.
class Wireup {
 public:
  virtual ~Wireup() = default;

  virtual void connected(Rank rank) = 0;
  virtual void finalized(Rank rank) = 0;
  virtual void aborted(Rank rank, int code, std::string_view message, int64_t time_ns) = 0;

  // Every local rank among `members` has entered the fence. Fences match up by protocol and
  // members.
  virtual void fence(std::string_view protocol, const RankSet& members, std::string_view data,
                     Exchange::FenceDone done) = 0;
  virtual void fetch(Rank rank, Exchange::FetchDone done) = 0;

  // For what reaches beyond this job's tree. `on_answer` may be null.
  virtual void ask(wire::Ask ask, std::function<void(wire::Answer)> on_answer) = 0;
  // Adds to a local rank's output.
  virtual void log(Rank rank, v1::Stream stream, std::string_view text) = 0;
};

}  // namespace rankd
