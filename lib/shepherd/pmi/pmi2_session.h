// The PMI-2 wire protocol, which MVAPICH and Slurm's libpmi2 speak. A message is its length in six
// characters, and then "cmd=NAME;key=value;...". A semicolon in a value is doubled.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/shepherd/pmi/node_attributes.h"
#include "lib/shepherd/pmi/pmi1_session.h"

namespace rankd {

inline constexpr size_t kPmi2HeaderBytes = 6;

// Returns one set of fields, or for a spawn one set for each program. The first set also has the
// command's own fields.
Result<std::vector<PmiFields>> parse_pmi2_message(std::string_view text);

// The PMI-2 state of one rank's connection, after the PMI-1 line with which the rank chose this
// version. Use it only on the engine's thread.
class Pmi2Session {
 public:
  Pmi2Session(WireupEngine& engine, NodeAttributes& node, Rank rank, std::weak_ptr<PmiReply> reply)
      : engine_(engine), node_(node), rank_(rank), reply_(std::move(reply)) {}

  // Handles one message, without its length. The reply may be sent later. Fails if the message is
  // malformed.
  Result<> handle_message(std::string_view message, int64_t now_ns);

 private:
  class Response;

  // Each handler returns whether it knew the command.
  bool handle_job_command(const PmiFields& request, const Response& response, int64_t now_ns);
  bool handle_pair_command(const PmiFields& request, const Response& response);
  bool handle_name_command(const PmiFields& request, const Response& response);

  WireupEngine& engine_;
  NodeAttributes& node_;
  Rank rank_;
  std::weak_ptr<PmiReply> reply_;
};

}  // namespace rankd
