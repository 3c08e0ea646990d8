#include "lib/shepherd/pmi/pmi2_session.h"

#include <fmt/ranges.h>

#include <optional>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr PmiSpawnKeys kPmi2SpawnKeys{"subcmd",  "maxprocs", 0,       "argv",
                                      "infokey", "infoval",  "ppkey", "ppval"};

std::string field(std::string_view key, std::string_view value) {
  return fmt::format("{}={};", key, fmt::join(split(value, ';'), ";;"));
}

std::string found_fields(std::optional<std::string_view> value) {
  return value && !value->empty() ? "found=TRUE;" + field("value", *value) : "found=FALSE;";
}

}  // namespace

Result<std::vector<PmiFields>> parse_pmi2_message(std::string_view text) {
  if (!text.starts_with("cmd=")) return fail("\"{:.40}\" does not begin with cmd=", text);
  std::vector<PmiFields> parts(1);
  while (!text.empty()) {
    const size_t equals = text.find_first_of("=;");
    if (equals == std::string_view::npos || text[equals] != '=')
      return fail("\"{:.40}\" is not KEY=VALUE", text);
    const std::string_view key = text.substr(0, equals);
    text.remove_prefix(equals + 1);
    std::string value;
    for (bool is_doubled = true; is_doubled;) {
      const size_t end = text.find(';');
      if (end == std::string_view::npos) return fail("the value of {:.40} has no end", key);
      is_doubled = text.substr(end).starts_with(";;");
      value += text.substr(0, is_doubled ? end + 1 : end);
      text.remove_prefix(end + (is_doubled ? 2 : 1));
    }
    if (key == "subcmd" && parts.back().has(key)) parts.emplace_back();
    parts.back().set(key, value);
  }
  return parts;
}

// Sends the response to one request, now or later.
class Pmi2Session::Response {
 public:
  Response(const PmiFields& request, std::weak_ptr<PmiReply> reply)
      : start_(field("cmd", request["cmd"].substr(0, 64) + "-response")), reply_(std::move(reply)) {
    // A multi-threaded client uses this id to find the thread that is waiting for the response.
    if (request.has("thrid")) start_ += field("thrid", request["thrid"].substr(0, 64));
  }

  void succeed(const std::string& fields = "") const { send(fields + "rc=0;"); }
  void refuse(const Error& error) const { send("rc=-1;" + field("errmsg", pmi_error_word(error))); }
  void operator()(const Result<>& result) const { result ? succeed() : refuse(result.error()); }

 private:
  void send(const std::string& rest) const {
    send_reply(reply_, fmt::format("{:<{}}{}{}", start_.size() + rest.size(), kPmi2HeaderBytes,
                                   start_, rest));
  }

  std::string start_;
  std::weak_ptr<PmiReply> reply_;
};

Result<> Pmi2Session::handle_message(std::string_view message, int64_t now_ns) {
  const std::vector<PmiFields> parts = RANKD_TRY(parse_pmi2_message(message));
  const PmiFields& request = parts.front();
  const Response response(request, reply_);
  if (request["cmd"] == "spawn") {
    spawn_programs(engine_, rank_, parts, kPmi2SpawnKeys,
                   [response](const Result<std::string>& job) {
                     job ? response.succeed(field("jobid", *job)) : response.refuse(job.error());
                   });
  } else if (!handle_job_command(request, response, now_ns) &&
             !handle_pair_command(request, response) && !handle_name_command(request, response)) {
    response.refuse({ErrorKind::kUnsupported, "not supported"});
  }
  return {};
}

bool Pmi2Session::handle_job_command(const PmiFields& request, const Response& response,
                                     int64_t now_ns) {
  const JobMap& map = engine_.map();
  const std::string& command = request["cmd"];
  if (command == "fullinit") {
    // On a shared port, this is the first request whose rank is known.
    engine_.connected(rank_);
    std::string fields = fmt::format(
        "pmi-version=2;pmi-subversion=0;rank={};size={};appnum={};debugged=FALSE;pmiverbose=FALSE;",
        rank_.value, map.size(), map.app(rank_));
    if (map.launch.has_spawner())
      fields += field("spawner-jobid", map.launch.spawner().name_space());
    engine_.when_released([response, fields = std::move(fields)] { response.succeed(fields); });
  } else if (command == "job-getid") {
    response.succeed(field("jobid", pmi_store_name(map)));
  } else if (command == "info-getjobattr" && request["key"] == "universeSize") {
    response.succeed(found_fields(std::to_string(map.universe_size())));
  } else if (command == "finalize") {
    engine_.finalized(rank_);
    response.succeed();
  } else if (command == "abort") {
    // Slurm's client sends no code, and the two clients name the message differently.
    engine_.aborted(rank_, parse_number<int>(request["exitcode"]).value_or(1),
                    request[request.has("msg") ? "msg" : "message"], now_ns);
  } else {
    return false;
  }
  return true;
}

bool Pmi2Session::handle_pair_command(const PmiFields& request, const Response& response) {
  const std::string& command = request["cmd"];
  const std::string& key = request["key"];
  const std::string& value = request["value"];
  if (command == "kvs-put" &&
      (key.find_first_of(" \n") != std::string::npos || value.contains('\n'))) {
    response.refuse({ErrorKind::kInvalid, "a key cannot have a space, nor a value a newline"});
  } else if (command == "kvs-put") {
    engine_.store().put(key, value);
    response.succeed();
  } else if (command == "kvs-fence") {
    engine_.barrier(response);
  } else if (command == "kvs-get" || command == "info-getjobattr") {
    response.succeed(found_fields(get_pmi_value(engine_, key)));
  } else if (command == "info-putnodeattr") {
    node_.put(key, value);
    response.succeed();
  } else if (command != "info-getnodeattr") {
    return false;
  } else if (const std::string* known = node_.find(key)) {
    response.succeed(found_fields(*known));
  } else if (to_lower(request["wait"]) == "true") {
    node_.await(key, [response](const std::string& put) { response.succeed(found_fields(put)); });
  } else {
    response.succeed(found_fields(std::nullopt));
  }
  return true;
}

bool Pmi2Session::handle_name_command(const PmiFields& request, const Response& response) {
  const std::string& command = request["cmd"];
  if (command == "name-publish") {
    publish_port(engine_, rank_, request["name"], request["port"], response);
  } else if (command == "name-unpublish") {
    unpublish_port(engine_, rank_, request["name"], response);
  } else if (command == "name-lookup") {
    // MPICH's client reads "port", and Slurm's "value".
    look_up_port(engine_, rank_, request["name"], [response](const Result<std::string>& port) {
      port ? response.succeed(field("port", *port) + found_fields(*port))
           : response.refuse(port.error());
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace rankd
