#include "lib/shepherd/pmi/pmi1_session.h"

#include <utility>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr size_t kLongestValue = 1024;
constexpr PmiSpawnKeys kPmi1SpawnKeys{
    "execname", "nprocs", 1, "arg", "info_key_", "info_val_", "preput_key_", "preput_val_"};

// Takes WORLD, NODE or a list of ranks.
Result<RankSet> parse_group(std::string_view name, const JobMap& map) {
  if (name == "WORLD") return map.all_ranks();
  if (name != "NODE") return RankSet::parse(name);
  RankSet ranks;
  for (uint32_t local = 0; local < map.local_size(); ++local) ranks.insert(map.rank(local));
  return ranks;
}

}  // namespace

PmiFields parse_pmi1_line(std::string_view line) {
  PmiFields fields;
  // These fields come last in a line, and may contain spaces.
  for (const std::string_view key : {" value=", " message=", " port="}) {
    const size_t at = line.find(key);
    if (at == std::string_view::npos) continue;
    fields.set(key.substr(1, key.size() - 2), line.substr(at + key.size()));
    line = line.substr(0, at);
  }
  for (const std::string_view word : split_words(line)) {
    const size_t equals = word.find('=');
    if (equals != std::string_view::npos)
      fields.set(word.substr(0, equals), word.substr(equals + 1));
  }
  return fields;
}

Result<> Pmi1Session::handle_line(std::string_view line, int64_t now_ns) {
  if (in_spawn_block_ || line == "mcmd=spawn") return handle_spawn_line(line);
  if (trim(line).empty()) return {};
  if (!line.starts_with("cmd=")) return fail("\"{:.40}\" does not begin with cmd=", line);
  const PmiFields request = parse_pmi1_line(line);
  if (request["cmd"] == "barrier_in") return enter_barrier(request["group"]);
  if (const std::string reply = answer(request, now_ns); !reply.empty())
    send_reply(reply_, reply + '\n');
  return {};
}

std::string Pmi1Session::answer(const PmiFields& request, int64_t now_ns) {
  const JobMap& map = engine_.map();
  const std::string& command = request["cmd"];
  if (command == "init") {
    engine_.when_released(std::bind_front(send_reply, reply_, start(request) + '\n'));
    return {};
  }
  // A client that connects to a port starts by asking for its rank and the job's size, which other
  // clients read from variables.
  if (command == "initack") {
    return fmt::format("cmd=initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0", map.size(),
                       rank_.value);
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
    engine_.store().put(request["key"], request["value"]);
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "get") {
    const std::optional<std::string_view> value = get_pmi_value(engine_, request["key"]);
    if (!value) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
    return fmt::format("cmd=get_result rc=0 msg=success value={}", *value);
  }
  if (command == "finalize") {
    engine_.finalized(rank_);
    return "cmd=finalize_ack";
  }
  if (command == "abort") {
    const int code = parse_number<int>(request["exitcode"]).value_or(1);
    engine_.aborted(rank_, code, request["message"], now_ns);
    return {};
  }
  if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    handle_name_request(request);
    return {};
  }
  return fmt::format("cmd={:.64}_result rc=1 msg=not_supported", command);
}

std::string Pmi1Session::start(const PmiFields& request) {
  has_switched_ = request["pmi_version"] == "2";
  if (!has_switched_ && request["pmi_version"] != "1")
    return "cmd=response_to_init pmi_version=1 pmi_subversion=2 rc=-1";
  engine_.connected(rank_);
  if (has_switched_) return std::string(kSwitchToPmi2);
  const bool knows_groups = parse_number<uint32_t>(request["pmi_subversion"]).value_or(0) >= 2;
  return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion={} rc=0",
                     knows_groups ? 2 : 1);
}

std::function<void(const Result<>&)> Pmi1Session::reply_later(std::string command,
                                                              std::string more) const {
  return [reply = reply_, command = std::move(command),
          more = std::move(more)](const Result<>& result) {
    send_reply(reply, result ? fmt::format("cmd={} rc=0{}\n", command, more)
                             : fmt::format("cmd={} rc=-1 msg={}\n", command,
                                           pmi_error_word(result.error())));
  };
}

void Pmi1Session::handle_name_request(const PmiFields& request) {
  const std::string& service = request["service"];
  if (request["cmd"] == "publish_name") {
    publish_port(engine_, rank_, service, request["port"],
                 reply_later("publish_result", " info=ok"));
  } else if (request["cmd"] == "unpublish_name") {
    unpublish_port(engine_, rank_, service, reply_later("unpublish_result", " info=ok"));
  } else {
    look_up_port(
        engine_, rank_, service,
        [reply = reply_, refuse = reply_later("lookup_result")](const Result<std::string>& port) {
          if (!port) return refuse(Failure(port.error()));
          send_reply(reply, fmt::format("cmd=lookup_result rc=0 info=ok port={}\n", *port));
        });
  }
}

// `group` is "MEMBERS:TAG", or empty for the whole job.
Result<> Pmi1Session::enter_barrier(std::string_view group) {
  if (group.empty()) {
    engine_.barrier([reply = reply_](const Result<>& passed) {
      send_reply(reply,
                 passed ? "cmd=barrier_out\n" : "cmd=barrier_out rc=-1 msg=a_rank_has_died\n");
    });
    return {};
  }
  const std::vector<std::string_view> parts = split(group, ':');
  const RankSet members = RANKD_TRY(parse_group(parts.front(), engine_.map()));
  const std::optional<uint32_t> tag = parse_number<uint32_t>(parts.size() == 2 ? parts[1] : "");
  if (!tag || !members.contains(rank_) || !engine_.map().all_ranks().includes(members)) {
    return fail("\"{:.40}\" is not a group of this job that the rank is in, and a tag", group);
  }
  engine_.barrier(members, *tag, reply_later(fmt::format("barrier_out tag={}", *tag)));
  return {};
}

Result<> Pmi1Session::handle_spawn_line(std::string_view line) {
  spawn_bytes_ += line.size() + 1;
  if (spawn_bytes_ > kLongestPmiRequest)
    return fail("a spawn has over {} bytes", kLongestPmiRequest);
  if (!std::exchange(in_spawn_block_, line != "endcmd")) spawned_.emplace_back();
  if (const size_t equals = line.find('='); equals != std::string_view::npos) {
    spawned_.back().set(line.substr(0, equals), line.substr(equals + 1));
  }
  // Only the last program's block is answered.
  if (in_spawn_block_ ||
      spawned_.size() < parse_number<size_t>(spawned_.back()["totspawns"]).value_or(1))
    return {};
  spawn_bytes_ = 0;
  spawn_programs(engine_, rank_, std::exchange(spawned_, {}), kPmi1SpawnKeys,
                 [reply = reply_later("spawn_result")](const Result<std::string>& job) {
                   reply(job ? Result<>() : Failure(job.error()));
                 });
  return {};
}

}  // namespace rankd
