#include "lib/shepherd/pmi/pmi_stream.h"

#include "lib/base/core/text.h"

namespace rankd {
namespace {

Failure too_long() { return fail("it has over {} bytes", kLongestPmiRequest); }

}  // namespace

PmiStream::PmiStream(WireupEngine& engine, NodeAttributes& node, std::optional<Rank> rank,
                     PmiReply reply)
    : engine_(engine), node_(node), reply_(std::make_shared<PmiReply>(std::move(reply))) {
  if (rank) open_sessions(*rank);
}

void PmiStream::open_sessions(Rank rank) {
  rank_ = rank;
  pmi1_.emplace(engine_, rank, reply_);
  pmi2_.emplace(engine_, node_, rank, reply_);
}

Result<> PmiStream::identify(std::string_view stated_rank) {
  const std::optional<uint32_t> number = parse_number<uint32_t>(stated_rank);
  if (!number || !engine_.map().local_rank(Rank(*number)))
    return fail("\"{:.40}\" is not a rank on this host", stated_rank);
  open_sessions(Rank(*number));
  return {};
}

// A PMI-1 client names its rank in its first line. A PMI-2 client does so after the switch.
Result<> PmiStream::handle_greeting(std::string_view line, int64_t now_ns) {
  const PmiFields request = parse_pmi1_line(line);
  if (request["cmd"] == "init" && request["pmi_version"] == "2") {
    speaks_pmi2_ = true;
    send_reply(reply_, fmt::format("{}\n", kSwitchToPmi2));
    return {};
  }
  if (request["cmd"] != "initack") return fail("\"{:.40}\" is not cmd=initack", line);
  RANKD_TRY(identify(request["pmiid"]));
  return pmi1_->handle_line(line, now_ns);
}

Result<> PmiStream::feed(std::string_view bytes, int64_t now_ns) {
  received_ += bytes;
  size_t start = 0;
  for (;;) {
    const std::string_view rest = std::string_view(received_).substr(start);
    const size_t taken =
        RANKD_TRY(speaks_pmi2_ ? within("malformed PMI-2 request", handle_pmi2(rest, now_ns))
                               : within("malformed PMI-1 request", handle_pmi1(rest, now_ns)));
    if (taken == 0) break;
    start += taken;
  }
  received_.erase(0, start);
  return {};
}

Result<size_t> PmiStream::handle_pmi1(std::string_view bytes, int64_t now_ns) {
  const size_t end = bytes.find('\n');
  if (std::min(end, bytes.size()) > kLongestPmiRequest) return too_long();
  if (end == std::string_view::npos) return 0;
  if (rank_) {
    RANKD_TRY(pmi1_->handle_line(bytes.substr(0, end), now_ns));
    speaks_pmi2_ = pmi1_->has_switched();
  } else {
    RANKD_TRY(handle_greeting(bytes.substr(0, end), now_ns));
  }
  return end + 1;
}

Result<size_t> PmiStream::handle_pmi2(std::string_view bytes, int64_t now_ns) {
  if (bytes.size() < kPmi2HeaderBytes) return 0;
  const std::string_view header = bytes.substr(0, kPmi2HeaderBytes);
  const std::optional<size_t> length = parse_number<size_t>(trim(header));
  if (!length) return fail("\"{}\" is not a length", header);
  if (*length > kLongestPmiRequest) return too_long();
  if (bytes.size() < kPmi2HeaderBytes + *length) return 0;
  const std::string_view message = bytes.substr(kPmi2HeaderBytes, *length);
  if (!rank_) {
    const std::vector<PmiFields> parts = RANKD_TRY(parse_pmi2_message(message));
    // Slurm's library sends PMI_ID, and MPICH's sends PMI_RANK.
    RANKD_TRY(identify(parts.front()[parts.front().has("pmirank") ? "pmirank" : "srcid"]));
  }
  RANKD_TRY(pmi2_->handle_message(message, now_ns));
  return kPmi2HeaderBytes + *length;
}

}  // namespace rankd
