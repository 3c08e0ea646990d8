#include "lib/session/debuggers/tool_connections.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/loopback.h"
#include "lib/model/job/events.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {
namespace {

constexpr size_t kMostTools = 16;
constexpr size_t kMostUnsentMiB = 64;
// How long a tool gets, at the job's end, to catch up with the output.
constexpr std::chrono::seconds kCatchUpTime(2);

wire::ProcessTable describe_processes(const std::string& name_space, const ProcessTable& table) {
  wire::ProcessTable message;
  message.set_name_space(name_space);
  const JobRecord& job = table.job();
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    wire::ProcessTable::Row& row = *message.add_rows();
    row.set_host(table.host(rank));
    row.set_executable(table.executable(rank));
    row.set_pid(job.pid(rank));
    if (job.has_ended(rank)) row.set_exit_code(job.end(rank).code());
  }
  return message;
}

}  // namespace

Result<> ToolConnections::listen(const std::string& job_name_space) {
  greeting_.set_server_name_space(fmt::format("rankrun-{}", getpid()));
  greeting_.set_job_name_space(job_name_space);
  LoopbackListener listener = RANKD_TRY(listen_on_loopback());
  rendezvous_ = RANKD_TRY(
      ToolRendezvous::publish(listener.port, greeting_.server_name_space(), job_name_space));
  acceptor_.emplace(loop_, std::move(listener.socket), [this](Fd socket) {
    // Drop another user's connection silently, so that they cannot even make rankrun print a line.
    if (!is_from_our_user(socket.get())) return;
    if (const Result<> admitted = admit(std::move(socket)); !admitted)
      callbacks_.say("cannot serve a tool: " + admitted.error().message);
  });
  return {};
}

Result<> ToolConnections::admit(Fd socket) {
  if (tools_.size() == kMostTools) return fail("{} are connected already", kMostTools);
  FdPair link = RANKD_TRY(make_socket_pair());
  const Fd null = RANKD_TRY(open_file("/dev/null", O_RDWR));
  const std::string program = sibling_program(kShepherdProgram);
  SpawnRequest request{.paths = {program},
                       .argv = {program, "serve-tool", rendezvous_->folder()},
                       .environment = shepherd_environment().entries(),
                       .fds = std::vector<int>(kToolLauncherFd + 1, null.get()),
                       .group = SpawnRequest::Group::kOwnSession};
  request.fds[kToolConnectionFd] = socket.get();
  request.fds[kToolLauncherFd] = link.write.get();
  const Child server = RANKD_TRY(spawn(std::move(request)));

  const auto tool = tools_.emplace(tools_.end());
  tool->server = server.pid;
  // The link closes only as the server exits.
  const auto on_close = [this, tool] {
    waitpid(tool->server, nullptr, 0);
    tools_.erase(tool);
  };
  tool->link.emplace(
      loop_, std::move(link.read),
      Connection::Callbacks{[this, tool](std::string_view frame) { handle_frame(*tool, frame); },
                            on_close});
  // If the controller does not answer, the tool is told only of the job itself, and not of spawned
  // jobs.
  tool->questions = cluster_.open_another();
  tool->questions->listen(
      {.on_reply = [this, tool](const wire::Reply& reply) { send_tables(*tool, reply.family()); },
       .on_packet = [](const PacketView& /*packet*/) {},
       .on_lost = [this, tool](const Error& /*error*/) { send_tables(*tool, {}); }});
  wire::ToToolServer message;
  *message.mutable_greeting() = greeting_;
  tool->link->send(message);
  return {};
}

void ToolConnections::handle_frame(Tool& tool, std::string_view frame) {
  wire::FromToolServer message;
  if (!decode_message(message, frame)) return;
  if (message.wants_table()) {
    wire::Request request;
    request.mutable_family()->set_job(callbacks_.table().job().id().value);
    tool.questions->send(std::move(request));
  }
  tool.wants_output |= message.wants_output();
  if (message.has_signal()) callbacks_.on_signal(static_cast<int>(message.signal()));
  if (message.has_failure()) callbacks_.say("cannot serve a tool: " + message.failure());
}

void ToolConnections::send_tables(Tool& tool, const wire::Family& spawned) {
  wire::ToToolServer answer;
  wire::ProcessTables& tables = *answer.mutable_tables();
  *tables.add_tables() = describe_processes(greeting_.job_name_space(), callbacks_.table());
  for (const wire::Family::Member& member : spawned.members()) {
    JobRecord job;
    for (const std::string& event : member.events()) job.apply(unpack_event(event));
    *tables.add_tables() = describe_processes(member.name_space(), ProcessTable(job));
  }
  tool.link->send(answer);
}

void ToolConnections::copy_output(std::string_view batch) {
  for (Tool& tool : tools_) {
    if (!tool.wants_output) continue;
    if (tool.link->unsent_bytes() > kMostUnsentMiB << 20) {
      callbacks_.say(
          fmt::format("a tool is {} MiB behind the output, and is cut off", kMostUnsentMiB));
      tool.wants_output = false;
      kill(tool.server, SIGKILL);
      continue;
    }
    wire::ToToolServer message;
    message.set_output(batch.data(), batch.size());
    tool.link->send(message);
  }
}

void ToolConnections::withdraw(int exit_code) {
  if (!rendezvous_) return;
  acceptor_.reset();
  rendezvous_->withdraw();
  wire::ToToolServer message;
  message.set_exit_code(exit_code);
  for (Tool& tool : tools_) tool.link->send(message);
}

void ToolConnections::finish(int exit_code) {
  withdraw(exit_code);
  const auto have_all = [this] {
    return std::ranges::all_of(tools_,
                               [](const Tool& tool) { return tool.link->unsent_bytes() == 0; });
  };
  if (have_all()) return;
  Timer limit(loop_, [this] { loop_.stop(); });
  limit.start(kCatchUpTime);
  Timer look(loop_, [&] {
    if (have_all()) loop_.stop();
  });
  look.repeat(std::chrono::milliseconds(5));
  loop_.run();
}

}  // namespace rankd
