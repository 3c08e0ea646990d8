// How a system daemon learns that a shepherd can take a job, before the job is placed for good. The
// shepherd waits as root until the daemon sends the path of the job's scratch folder. It then makes
// that folder, becomes the job's user, and answers with its readiness. Each is one short message.
#pragma once

#include <expected>
#include <optional>
#include <string>

#include "lib/base/os/fd.h"

namespace rankd {

// Why a job cannot start on this node.
struct StartFailure {
  std::string why;
  // The node is to be drained. This is never set for what a user can bring about.
  bool is_nodes_fault = false;
};

using Readiness = std::expected<void, StartFailure>;

inline Readiness refuse_job(std::string why) {
  return std::unexpected(StartFailure{std::move(why), false});
}

inline Readiness blame_node(std::string why) {
  return std::unexpected(StartFailure{std::move(why), true});
}

// A message to a peer that has gone is dropped.
void send_scratch_path(const Fd& socket, const std::string& path);
void send_readiness(const Fd& socket, const Readiness& readiness);

// These two give nothing if the peer has gone, or if a non-blocking socket is empty.
std::optional<std::string> receive_scratch_path(const Fd& socket);
std::optional<Readiness> receive_readiness(const Fd& socket);

}  // namespace rankd
