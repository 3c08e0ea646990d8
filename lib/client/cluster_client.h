#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lib/client/job_link.h"
#include "lib/client/paged_lists.h"

namespace rankd {

// Makes blocking calls to a cluster through a node's local socket. It owns a JobLink and a private
// loop, and only one thread may use it. A refusal comes back as an error of the refusal's kind, and
// a daemon that is gone or silent as kUnavailable. After kUnavailable, the next call connects
// again.
class ClusterClient {
 public:
  static constexpr int64_t kDefaultDeadlineMs = 15'000;

  // This constructor leaves connecting to the first call.
  explicit ClusterClient(std::string socket_path, int64_t deadline_ms = kDefaultDeadlineMs)
      : socket_path_(std::move(socket_path)), deadline_ms_(deadline_ms) {}

  // Connects at once, so that a missing daemon is reported here.
  static Result<ClusterClient> connect(std::string socket_path,
                                       int64_t deadline_ms = kDefaultDeadlineMs);

  // Sends a request that has exactly one reply, and waits for the reply.
  Result<wire::Reply> call(wire::Request request);
  // call() as a function, for paged_lists.h. The client must outlive the function.
  ClusterCall caller() { return std::bind_front(&ClusterClient::call, this); }

  // Passes on each event until the watch is over, or until `on_event` returns false. A watch that
  // follows a job has no deadline between events.
  Result<> watch(const v1::WatchJobRequest& request,
                 const std::function<bool(const v1::JobEvent&)>& on_event);

  Result<v1::ListNodesResponse> list_nodes(bool with_topologies = false) {
    return fetch_nodes(caller(), with_topologies);
  }
  Result<std::vector<v1::JobSummary>> list_jobs(bool active_only, size_t limit = SIZE_MAX) {
    return fetch_jobs(caller(), active_only, limit);
  }

  // Opens another connection on the caller's loop, for several requests that are open at once.
  Result<std::unique_ptr<JobLink>> open_link(Loop& loop) const;

 private:
  // One connection, and the replies that have arrived on it. It lives on the heap, so that the
  // link's callbacks stay valid when the client is moved.
  struct Inbox {
    Loop loop;
    std::unique_ptr<JobLink> link;
    std::deque<wire::Reply> replies;
    bool is_closed = false;

    // Reads what the socket holds now, without waiting.
    void poll();
  };

  bool is_local_run() const { return socket_path_.starts_with('\0'); }
  Result<> ensure_connected();
  Result<> send(wire::Request request);
  Result<wire::Reply> receive(bool with_deadline);
  // Drops the connection, and describes the failure.
  Failure disconnect(std::string_view reason);

  std::string socket_path_;
  int64_t deadline_ms_;
  std::unique_ptr<Inbox> inbox_;
};

}  // namespace rankd
