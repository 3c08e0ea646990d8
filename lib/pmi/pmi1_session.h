// The PMI-1 wire protocol, which MPICH and Intel MPI speak: lines of "cmd=NAME key=value...". Ranks
// put pairs, meet in a barrier, and get each other's pairs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lib/wireup/engine.h"

namespace rankd {

// What ranks are told that the job's key-value store is called. Libraries name shared memory after
// it, so it differs between jobs and is no secret.
std::string pmi_store_name(const JobMap& map);

// Puts the pairs that a library expects to find before the first barrier.
void put_pmi_job_pairs(WireupEngine& engine);

// One rank's conversation. It turns requests into calls of the engine, and knows no socket.
class Pmi1Session {
 public:
  // Gets each reply, with its newline. A barrier's reply comes later than its request.
  using Reply = std::function<void(const std::string& line)>;

  Pmi1Session(WireupEngine& engine, Rank rank, Reply reply)
      : engine_(engine), rank_(rank), reply_(std::make_shared<Reply>(std::move(reply))) {}

  // Takes what the rank has sent, in pieces of any size. Returns false if a request is too long,
  // after which the connection is to be closed.
  bool feed(std::string_view bytes, int64_t now_ns);

 private:
  using Fields = std::map<std::string_view, std::string_view>;

  // Both return the reply, which is empty if there is none yet.
  std::string take_line(std::string_view line, int64_t now_ns);
  std::string answer(Fields fields, int64_t now_ns);
  void enter_barrier();

  WireupEngine& engine_;
  Rank rank_;
  // Shared with an open barrier, which may outlast the session.
  std::shared_ptr<Reply> reply_;
  std::string received_;
  bool in_multiline_request_ = false;
};

}  // namespace rankd
