#include "lib/shepherd/pmix/pmix_tool_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/base/core/text.h"
#include "lib/base/loop/connection.h"
#include "lib/base/os/process.h"
#include "lib/net/channel/output_batch.h"
#include "lib/shepherd/pmix/pmix_host.h"
#include "lib/shepherd/pmix/pmix_library.h"
#include "lib/shepherd/pmix/pmix_queries.h"
#include "lib/shepherd/pmix/pmix_sockets.h"
#include "rankd/wire/tool.pb.h"

namespace rankd {
namespace {

// How long a tool may leave its data unread, or stay after the job's end.
constexpr std::chrono::seconds kToolLimit(10);

// Copies bytes between the tool's connection and the server, which cannot adopt a connection that
// it has not accepted. The process ends when either side closes.
class Relay {
 public:
  Relay(Fd tool, Fd server) : tool_(std::move(tool)), server_(std::move(server)) {
    const timeval limit{.tv_sec = kToolLimit.count()};
    setsockopt(tool_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
    const int on = 1;
    for (const Fd* end : {&tool_, &server_})
      setsockopt(end->get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    std::thread([this] { copy(tool_, server_, sending_to_server_); }).detach();
    std::thread([this] { copy(server_, tool_, sending_to_tool_); }).detach();
  }

  // Blocks while the tool is slow to read. The server itself would queue without limit.
  void await_room() { const std::scoped_lock lock(sending_to_tool_); }

 private:
  static void copy(const Fd& from, const Fd& to, std::mutex& sending) {
    std::vector<char> block(64 << 10);
    for (;;) {
      const ssize_t count = recv(from.get(), block.data(), block.size(), 0);
      const std::scoped_lock lock(sending);
      if (count <= 0 || send(to.get(), block.data(), count, MSG_NOSIGNAL) != count) _exit(0);
    }
  }

  Fd tool_;
  Fd server_;
  std::mutex sending_to_tool_;
  std::mutex sending_to_server_;
};

struct ToolQuery {
  google::protobuf::RepeatedPtrField<std::string> keys;
  std::optional<std::string> name_space;
  std::string host;
  pmix_info_cbfunc_t done = nullptr;
  void* context = nullptr;
};

class ToolServer {
 public:
  ToolServer(Fd tool, Fd launcher, std::string folder)
      : tool_(std::move(tool)),
        folder_(std::move(folder)),
        launcher_(loop, std::move(launcher),
                  {.on_frame = [this](std::string_view frame) { handle_frame(frame); },
                   .on_close = [this] { exit_timer_.start_unless_running({}); }}),
        exit_timer_(loop, [] { _exit(0); }) {}

  // Any thread may call this.
  void tell_launcher(wire::FromToolServer message) {
    loop.post([this, message = std::move(message)] { launcher_.send(message); });
  }
  void ask(ToolQuery query) {
    loop.post([this, query = std::move(query)] {
      queries_.push_back(query);
      wire::FromToolServer message;
      message.set_wants_table(true);
      launcher_.send(message);
    });
  }

  Loop loop;
  // These are set before the server starts, and never changed.
  wire::ToolGreeting names;
  const pmix_proc_t tool_proc = make_proc(fmt::format("rankd-tool-{}", getpid()), 0);

 private:
  void handle_frame(std::string_view frame);
  Result<> start();
  void answer(const ToolQuery& query, const wire::ProcessTables& jobs) const;
  void deliver(std::string_view batch);
  void announce_end(int exit_code);

  Fd tool_;
  std::string folder_;
  Connection launcher_;
  Timer exit_timer_;
  std::optional<Relay> relay_;
  // Queries that are waiting for the next process tables from rankrun.
  std::deque<ToolQuery> queries_;
};

// A global, because PMIx's upcalls have no context argument.
ToolServer* tool_server = nullptr;

void admit_tool(pmix_info_t* /*infos*/, size_t /*count*/, pmix_tool_connection_cbfunc_t done,
                void* context) {
  tool_server->loop.post([=] {
    pmix_proc_t proc = tool_server->tool_proc;
    done(PMIX_SUCCESS, &proc, context);
  });
}

pmix_status_t handle_tool_query(pmix_proc_t* /*proc*/, pmix_query_t* queries, size_t count,
                                pmix_info_cbfunc_t done, void* context) {
  ToolQuery query{.host = host_name(), .done = done, .context = context};
  for (const pmix_query_t& one : std::span(queries, count)) {
    add_words(one.keys, query.keys);
    const InfoSpan qualifiers(one.qualifiers, one.nqual);
    if (auto named = find_text(qualifiers, PMIX_NSPACE)) query.name_space = std::move(named);
    query.host = find_text(qualifiers, PMIX_HOSTNAME).value_or(query.host);
  }
  tool_server->ask(std::move(query));
  return PMIX_SUCCESS;
}

// The server picks out the ranks and the streams that the tool has named.
pmix_status_t pull_output(const pmix_proc_t* /*procs*/, size_t /*count*/,
                          const pmix_info_t* /*infos*/, size_t /*info_count*/,
                          pmix_iof_channel_t /*channels*/, pmix_op_cbfunc_t /*done*/,
                          void* /*context*/) {
  wire::FromToolServer message;
  message.set_wants_output(true);
  tool_server->tell_launcher(std::move(message));
  // OpenPMIx 4.2 frees the context when this returns, so it cannot be completed later.
  return PMIX_OPERATION_SUCCEEDED;
}

void signal_job(int64_t signal) {
  wire::FromToolServer message;
  message.set_signal(signal);
  tool_server->tell_launcher(std::move(message));
}

pmix_status_t handle_tool_event(pmix_status_t code, const pmix_proc_t* /*source*/,
                                pmix_data_range_t /*range*/, pmix_info_t* /*infos*/,
                                size_t /*count*/, pmix_op_cbfunc_t /*done*/, void* /*context*/) {
  if (code == PMIX_DEBUGGER_RELEASE) signal_job(SIGCONT);
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t control_job(const pmix_proc_t* /*proc*/, const pmix_proc_t* targets, size_t count,
                          const pmix_info_t* infos, size_t info_count, pmix_info_cbfunc_t done,
                          void* context) {
  const int64_t signal = find_signal({infos, info_count});
  const ProcessSet whole_job{{tool_server->names.job_name_space(), std::nullopt}};
  if (signal <= 0 || signal >= NSIG || to_process_set({targets, count}) != whole_job)
    return PMIX_ERR_NOT_SUPPORTED;
  signal_job(signal);
  tool_server->loop.post([=] { complete_with_infos(done, context, PMIX_SUCCESS, {}); });
  return PMIX_SUCCESS;
}

void ToolServer::handle_frame(std::string_view frame) {
  wire::ToToolServer message;
  if (!decode_message(message, frame)) return;
  if (message.has_greeting()) {
    names = message.greeting();
    if (const Result<> started = start(); !started) {
      wire::FromToolServer failure;
      failure.set_failure(to_valid_utf8(started.error().message));
      launcher_.send(failure);
      _exit(1);
    }
  } else if (message.has_tables()) {
    for (const ToolQuery& query : std::exchange(queries_, {})) answer(query, message.tables());
  } else if (message.has_output()) {
    deliver(message.output());
  } else if (message.has_exit_code()) {
    announce_end(message.exit_code());
  }
}

Result<> ToolServer::start() {
  prepare_pmix_library(folder_);
  PmixInfo settings;
  settings.add_text(PMIX_SERVER_NSPACE, names.server_name_space());
  settings.add_rank(PMIX_SERVER_RANK, 0);
  settings.add_text(PMIX_SERVER_TMPDIR, folder_);
  settings.add_text(PMIX_SYSTEM_TMPDIR, folder_);
  settings.add_flag(PMIX_IOF_LOCAL_OUTPUT, false);
  pmix_server_module_t upcalls{};
  upcalls.tool_connected = admit_tool;
  upcalls.query = handle_tool_query;
  upcalls.iof_pull = pull_output;
  upcalls.notify_event = handle_tool_event;
  upcalls.job_control = control_job;
  RANKD_TRY(start_pmix_server(upcalls, {settings.data(), settings.size()}));
  const ServerSocket server = RANKD_TRY(ServerSocket::find());
  RANKD_TRY(check_guard(server));
  relay_.emplace(std::move(tool_), RANKD_TRY(server.connect()));
  return {};
}

void ToolServer::answer(const ToolQuery& query, const wire::ProcessTables& jobs) const {
  const std::string job = query.name_space.value_or(names.job_name_space());
  const auto table = std::ranges::find(jobs.tables(), job, &wire::ProcessTable::name_space);
  std::string all;
  for (const wire::ProcessTable& each : jobs.tables())
    all += (all.empty() ? "" : ",") + each.name_space();
  const auto short_name = [](std::string_view host) { return host.substr(0, host.find('.')); };
  PmixInfo results;
  for (const std::string& key : query.keys) {
    if (key == PMIX_QUERY_NAMESPACES) results.add_text(key.c_str(), all);
    const bool is_local = key == PMIX_QUERY_LOCAL_PROC_TABLE;
    if (!is_local && key != PMIX_QUERY_PROC_TABLE) continue;
    if (table == jobs.tables().end()) {
      complete_with_infos(query.done, query.context, PMIX_ERR_NOT_FOUND, {});
      return;
    }
    std::vector<ProcessRow> rows;
    for (uint32_t rank = 0; const wire::ProcessTable::Row& row : table->rows()) {
      if (!is_local || short_name(row.host()) == short_name(query.host)) {
        rows.push_back({rank, row.host(), row.executable(), row.pid(),
                        row.has_exit_code() ? std::optional(row.exit_code()) : std::nullopt});
      }
      ++rank;
    }
    add_process_rows(key, job, rows, results);
  }
  const pmix_status_t status = status_of_query(results, query.keys.size());
  complete_with_infos(query.done, query.context, status, std::move(results));
}

void ToolServer::deliver(std::string_view batch) {
  for_each_output(batch, [this](const v1::Output& label, std::string_view data) {
    if (data.empty()) return;
    relay_->await_room();
    const pmix_proc_t source = make_proc(names.job_name_space(), label.rank());
    // The cast is safe: PMIx only copies the bytes.
    const pmix_byte_object_t bytes{const_cast<char*>(data.data()), data.size()};
    const bool is_stdout = label.stream() == v1::STREAM_STDOUT;
    PMIx_server_IOF_deliver(&source, is_stdout ? PMIX_FWD_STDOUT_CHANNEL : PMIX_FWD_STDERR_CHANNEL,
                            &bytes, nullptr, 0, nullptr, nullptr);
  });
}

void ToolServer::announce_end(int exit_code) {
  const pmix_proc_t job = make_proc(names.job_name_space(), PMIX_RANK_WILDCARD);
  const pmix_status_t status = exit_code == 0 ? PMIX_SUCCESS : PMIX_ERR_JOB_NON_ZERO_TERM;
  PmixInfo infos;
  infos.add(PMIX_EVENT_AFFECTED_PROC, &job, PMIX_PROC);
  infos.add(PMIX_JOB_TERM_STATUS, &status, PMIX_STATUS);
  infos.add(PMIX_EXIT_CODE, &exit_code, PMIX_INT);
  raise_event(PMIX_EVENT_JOB_END, make_proc(names.server_name_space(), 0), std::move(infos));
  exit_timer_.start(kToolLimit);
}

}  // namespace

void serve_pmix_tool(Fd tool, Fd launcher, const std::string& folder) {
  tool_server = new ToolServer(std::move(tool), std::move(launcher), folder);
  tool_server->loop.run();
  _exit(0);
}

}  // namespace rankd
