#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/fd.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Blocking calls to a cluster through a node's local socket, for one thread. A refusal comes back
// as an error of its kind, and a daemon that is gone or silent as kUnavailable. The call after a
// broken one connects again.
class ClusterClient {
 public:
  static constexpr int64_t kDefaultDeadlineMs = 15'000;

  // This constructor leaves connecting to the first call.
  explicit ClusterClient(std::string socket_path, int64_t deadline_ms = kDefaultDeadlineMs)
      : socket_path_(std::move(socket_path)), deadline_ms_(deadline_ms) {}

  // Connects at once, so that a missing daemon is found out here.
  static Result<ClusterClient> connect(std::string socket_path,
                                       int64_t deadline_ms = kDefaultDeadlineMs);

  // Sends a request that has exactly one reply, and waits for that.
  Result<wire::Reply> call(wire::Request request);

  // Passes on each event until the watch is over, or until `on_event` returns false. A watch that
  // follows a job has no deadline between events.
  Result<> watch(const v1::WatchJobRequest& request,
                 const std::function<bool(const v1::JobEvent&)>& on_event);

  // Fetches all pages and joins them. Each node's `topology` indexes the joined list.
  Result<v1::ListNodesResponse> list_nodes(bool with_topologies = false);

  // Up to `limit` jobs, newest first.
  Result<std::vector<v1::JobSummary>> list_jobs(bool active_only, size_t limit = SIZE_MAX);

  // Gives the connection away, for a caller that has several requests open at once.
  Result<Fd> release_socket();

 private:
  bool is_local_run() const { return socket_path_.starts_with('\0'); }
  Result<> ensure_connected();
  Result<> send(wire::Request request);
  Result<wire::Reply> receive(bool with_deadline);
  Result<> read_more(std::optional<int64_t> deadline_ns);
  Failure broken(std::string_view reason);

  std::string socket_path_;
  int64_t deadline_ms_;
  Fd socket_;
  FrameDecoder decoder_;
};

}  // namespace rankd
