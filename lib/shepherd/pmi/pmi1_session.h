// The PMI-1 wire protocol, which MPICH and Intel MPI speak: lines of "cmd=NAME key=value...". Ranks
// put pairs, meet in a barrier, and get each other's pairs. Version 1.2 adds barriers of some
// ranks, on which MPICH builds its sessions.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/shepherd/pmi/pmi_job.h"

namespace rankd {

// Sends bytes to a rank. Pending requests hold a weak pointer to this function, so a request that
// outlives its connection sends nothing.
using PmiReply = std::function<void(const std::string& bytes)>;

// The reply to an `init` that asks for PMI-2.
inline constexpr std::string_view kSwitchToPmi2 =
    "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0";

PmiFields parse_pmi1_line(std::string_view line);

// The PMI-1 state of one rank's connection. It turns requests into calls of the engine, and knows
// no socket. Use it only on the engine's thread.
class Pmi1Session {
 public:
  Pmi1Session(WireupEngine& engine, Rank rank, std::weak_ptr<PmiReply> reply)
      : engine_(engine), rank_(rank), reply_(std::move(reply)) {}

  // Handles one line, without its newline. The reply may be sent later. Fails if the line is
  // malformed.
  Result<> handle_line(std::string_view line, int64_t now_ns);
  // Whether the rank has asked for PMI-2, which it speaks from then on.
  bool has_switched() const { return has_switched_; }

 private:
  // answer() and start() return the reply, or an empty string if the reply will be sent later.
  std::string answer(const PmiFields& request, int64_t now_ns);
  std::string start(const PmiFields& request);
  void handle_name_request(const PmiFields& request);
  Result<> enter_barrier(std::string_view group);
  Result<> handle_spawn_line(std::string_view line);
  // Makes a callback that sends "cmd=<command> rc=..." once the result is known, with `more`
  // appended after a success.
  std::function<void(const Result<>&)> reply_later(std::string command,
                                                   std::string more = "") const;

  WireupEngine& engine_;
  Rank rank_;
  std::weak_ptr<PmiReply> reply_;
  bool has_switched_ = false;
  // A spawn comes as a block of lines for each program, from "mcmd=spawn" to "endcmd".
  std::vector<PmiFields> spawned_;
  size_t spawn_bytes_ = 0;
  bool in_spawn_block_ = false;
};

// Sends a reply, unless the connection has closed.
inline void send_reply(const std::weak_ptr<PmiReply>& reply, const std::string& bytes) {
  if (const std::shared_ptr<PmiReply> send = reply.lock()) (*send)(bytes);
}

}  // namespace rankd
