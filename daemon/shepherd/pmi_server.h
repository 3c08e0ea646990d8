// The PMI-1 wire protocol, which MPICH and Intel MPI speak: lines of "cmd=NAME key=value..." on a
// socket that each rank inherits. Ranks put pairs, meet in a barrier, and get each other's pairs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/shepherd/job_map.h"
#include "daemon/shepherd/wireup.h"
#include "lib/loop/loop.h"

namespace rankd {

// A rank's descriptor for it. Shell scripts keep to those below 10.
inline constexpr int kPmiFd = 10;

class PmiServer {
 public:
  PmiServer(Loop& loop, const JobMap& map, Wireup& wireup);

  // Returns the rank's end.
  Result<Fd> open(uint32_t local);
  // Takes the rank's last words, such as an abort, and closes its socket.
  void close(uint32_t local);
  // A rank of the job is gone. Every barrier needs all ranks, so each one fails from now on.
  void fail_barriers();

 private:
  using Fields = std::map<std::string_view, std::string_view>;

  struct Client {
    std::optional<FdWatch> watch;
    std::string received;
    // Inside a request of several lines.
    bool skipping = false;
  };

  bool read(uint32_t local);
  // Returns the reply, or nothing if there is none yet.
  std::string answer(uint32_t local, Fields& fields);
  void reply(uint32_t local, const std::string& line);
  void enter_barrier(uint32_t local);
  void leave_barrier(const std::optional<std::string>& pairs);

  Loop& loop_;
  const JobMap& map_;
  Wireup& wireup_;
  std::string store_name_;
  std::map<uint32_t, Client> clients_;
  std::map<std::string, std::string, std::less<>> pairs_;
  // The pairs put since the last barrier, as lines of "key value".
  std::string new_pairs_;
  std::vector<uint32_t> in_barrier_;
  bool barriers_fail_ = false;
};

}  // namespace rankd
