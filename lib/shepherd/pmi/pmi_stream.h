#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/shepherd/pmi/pmi2_session.h"

namespace rankd {

// Cuts what one rank sends into requests, and passes each to the session for its version of PMI.
// Every rank begins in PMI-1, and may switch to PMI-2 with its first request.
class PmiStream {
 public:
  PmiStream(WireupEngine& engine, NodeAttributes& node, Rank rank, PmiReply reply)
      : reply_(std::make_shared<PmiReply>(std::move(reply))),
        pmi1_(engine, rank, reply_),
        pmi2_(engine, node, rank, reply_) {}

  // Accepts bytes in pieces of any size. Fails on a request that is malformed or too long, and the
  // caller must then close the connection.
  Result<> feed(std::string_view bytes, int64_t now_ns);

 private:
  // Each handles the first request in `bytes`, and returns its length, or 0 if the request is
  // incomplete.
  Result<size_t> handle_pmi1(std::string_view bytes, int64_t now_ns);
  Result<size_t> handle_pmi2(std::string_view bytes, int64_t now_ns);

  std::shared_ptr<PmiReply> reply_;
  Pmi1Session pmi1_;
  Pmi2Session pmi2_;
  std::string received_;
};

}  // namespace rankd
