#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/shepherd/pmi/pmi2_session.h"

namespace rankd {

// Cuts what one rank sends into requests, and passes each to the session for its version of PMI.
// Every rank begins in PMI-1, and may switch to PMI-2 with its first request.
class PmiStream {
 public:
  // Without a `rank`, as on a port that ranks share, the client must begin by naming a local one.
  PmiStream(WireupEngine& engine, NodeAttributes& node, std::optional<Rank> rank, PmiReply reply);

  std::optional<Rank> rank() const { return rank_; }

  // Accepts bytes in pieces of any size. Fails on a request that is malformed or too long, and the
  // caller must then close the connection.
  Result<> feed(std::string_view bytes, int64_t now_ns);

 private:
  // Each handles the first request in `bytes`, and returns its length, or 0 if the request is
  // incomplete.
  Result<size_t> handle_pmi1(std::string_view bytes, int64_t now_ns);
  Result<size_t> handle_pmi2(std::string_view bytes, int64_t now_ns);
  Result<> handle_greeting(std::string_view line, int64_t now_ns);
  Result<> identify(std::string_view stated_rank);
  void open_sessions(Rank rank);

  WireupEngine& engine_;
  NodeAttributes& node_;
  std::shared_ptr<PmiReply> reply_;
  // These three are set together.
  std::optional<Rank> rank_;
  std::optional<Pmi1Session> pmi1_;
  std::optional<Pmi2Session> pmi2_;
  bool speaks_pmi2_ = false;
  std::string received_;
};

}  // namespace rankd
