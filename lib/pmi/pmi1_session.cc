#include "lib/pmi/pmi1_session.h"

#include "lib/base/text.h"

namespace rankd {
namespace {

constexpr size_t kLongestValue = 1024;
// MPICH 4 reads a whole reply into 1,024 bytes.
constexpr size_t kLongestMapping = 960;
constexpr size_t kLongestRequest = 64 << 10;

// Tells the library which ranks share a node. MPICH would repeat a short list until every rank is
// dealt, but Intel MPI does not, so every round is written out.
std::string process_mapping(const wire::Layout& layout) {
  std::string text = "(vector";
  for (const wire::Layout::Block& block : layout.blocks()) {
    for (uint32_t round = 0; round < block.rounds(); ++round) {
      text += fmt::format(",({},{},{})", block.first_node(), block.nodes(), block.ranks());
      // Without a mapping the library compares host names instead.
      if (text.size() > kLongestMapping) return {};
    }
  }
  return text + ")";
}

std::map<std::string_view, std::string_view> parse_fields(std::string_view line) {
  std::map<std::string_view, std::string_view> fields;
  // These come last, and may hold spaces.
  for (const std::string_view key : {" value=", " message="}) {
    const size_t at = line.find(key);
    if (at == std::string_view::npos) continue;
    fields[key.substr(1, key.size() - 2)] = line.substr(at + key.size());
    line = line.substr(0, at);
  }
  for (const std::string_view word : split_words(line)) {
    const size_t equals = word.find('=');
    if (equals != std::string_view::npos) fields[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return fields;
}

}  // namespace

std::string pmi_store_name(const JobMap& map) {
  return fmt::format("rankd_{}_{:x}", map.launch.job(),
                     std::hash<std::string>()(map.launch.name_space()) & 0xffffffff);
}

void put_pmi_job_pairs(WireupEngine& engine) {
  const std::string mapping = process_mapping(engine.map().launch.layout());
  if (!mapping.empty()) engine.store().put_locally("PMI_process_mapping", mapping);
}

bool Pmi1Session::feed(std::string_view bytes, int64_t now_ns) {
  received_ += bytes;
  for (size_t end; (end = received_.find('\n')) != std::string::npos; received_.erase(0, end + 1)) {
    const std::string reply = take_line(std::string_view(received_).substr(0, end), now_ns);
    if (!reply.empty()) (*reply_)(reply + '\n');
  }
  return received_.size() <= kLongestRequest;
}

std::string Pmi1Session::take_line(std::string_view line, int64_t now_ns) {
  if (!in_multiline_request_ && !line.starts_with("mcmd=")) {
    return answer(parse_fields(line), now_ns);
  }
  in_multiline_request_ = line != "endcmd";
  return in_multiline_request_ ? "" : "cmd=spawn_result rc=1 msg=not_supported";
}

std::string Pmi1Session::answer(Fields fields, int64_t now_ns) {
  const JobMap& map = engine_.map();
  const std::string_view command = fields["cmd"];
  if (command == "init") {
    const bool known = fields["pmi_version"] == "1";
    if (known) engine_.connected(rank_);
    return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}", known ? 0 : -1);
  }
  if (command == "get_maxes") {
    return fmt::format("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max={}", kLongestValue);
  }
  if (command == "get_appnum") return fmt::format("cmd=appnum appnum={}", map.app(rank_));
  if (command == "get_my_kvsname") return "cmd=my_kvsname kvsname=" + pmi_store_name(map);
  if (command == "get_universe_size") {
    return fmt::format("cmd=universe_size size={}", map.universe_size());
  }
  if (command == "put") {
    engine_.store().put(fields["key"], fields["value"]);
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "get") {
    const std::optional<std::string_view> value = engine_.store().get(fields["key"]);
    if (!value) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
    return fmt::format("cmd=get_result rc=0 msg=success value={}", *value);
  }
  if (command == "barrier_in") {
    enter_barrier();
    return {};
  }
  if (command == "finalize") {
    engine_.finalized(rank_);
    return "cmd=finalize_ack";
  }
  if (command == "abort") {
    const int code = parse_number<int>(fields["exitcode"]).value_or(1);
    engine_.aborted(rank_, code, fields["message"], now_ns);
    return {};
  }
  // The answers to publish_name and its kin are called publish_result and so on.
  return fmt::format("cmd={}_result rc=1 msg=not_supported", command.substr(0, command.find('_')));
}

void Pmi1Session::enter_barrier() {
  engine_.barrier([weak = std::weak_ptr(reply_)](const Result<>& passed) {
    const std::shared_ptr<Reply> reply = weak.lock();
    if (!reply) return;
    (*reply)(passed ? "cmd=barrier_out\n" : "cmd=barrier_out rc=-1 msg=a_rank_has_died\n");
  });
}

}  // namespace rankd
