#include "lib/shepherd/inspect/exec_sessions.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/window.h"

namespace rankd {
namespace {

constexpr size_t kMostSessions = 32;
constexpr size_t kExecReadBytes = 64 << 10;

wire::ExecReply cut_off() {
  wire::ExecReply reply;
  reply.set_exit_code(kExitRuntime);
  reply.set_failure("the command has ended with the job");
  return reply;
}

// Gives what the stream has now, and closes it at its end.
std::string read_available(std::optional<FdWatch>& stream) {
  if (!stream) return {};
  std::string data(kExecReadBytes, '\0');
  const ssize_t count = read(stream->fd().get(), data.data(), data.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) stream.reset();
  data.resize(std::max<ssize_t>(count, 0));
  return data;
}

}  // namespace

void ExecSessions::handle_order(const wire::ExecOrder& order) {
  const uint64_t id = order.session();
  const wire::ExecRequest& request = order.request();
  if (request.has_start()) {
    wire::ExecReply reply;
    if (const Result<> started = start(id, request); !started) {
      const ErrorKind kind = started.error().kind;
      reply.set_exit_code(kind == ErrorKind::kNotFound ? kExitNotFound
                          : kind == ErrorKind::kBusy   ? kExitRuntime
                                                       : kExitCannotExecute);
      reply.set_failure(to_valid_utf8(started.error().message));
    }
    answer(id, request.kind_case(), std::move(reply));
    return;
  }
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) {
    if (request.has_read()) answer(id, request.kind_case(), cut_off());
    return;
  }
  Session& session = found->second;
  if (!order.has_request()) {
    hang_up(id);
  } else if (request.has_read()) {
    session.is_read = true;
    read_output(id);
  } else if (request.has_input()) {
    session.unwritten = request.input();
    if (request.input().empty() && session.has_terminal) session.unwritten = kTerminalEndOfFile;
    if (session.unwritten.empty()) session.in.reset();
    write_input(id);
  } else {
    if (request.has_window() && session.out)
      set_window(session.out->fd().get(), to_window(request.window()));
    if (request.has_signal() && !session.exit_code)
      kill(-session.pid, static_cast<int>(request.signal()));
    answer(id, request.kind_case());
  }
}

Result<> ExecSessions::start(uint64_t id, const wire::ExecRequest& request) {
  if (sessions_.size() >= kMostSessions)
    return fail_as(ErrorKind::kBusy, "the job has {} such commands on this node", kMostSessions);
  SpawnRequest process = RANKD_TRY(callbacks_.prepare(request));
  process.group = SpawnRequest::Group::kOwnSession;
  process.takes_terminal = request.start().has_terminal();
  FdPair in;
  FdPair out;
  FdPair err;
  if (process.takes_terminal) {
    out = RANKD_TRY(make_pseudo_terminal());
    set_window(out.read.get(), to_window(request.start().terminal()));
    in.write = RANKD_TRY(duplicate(out.read));
    process.fds.assign(3, out.write.get());
  } else {
    for (FdPair* ends : {&in, &out, &err}) *ends = RANKD_TRY(make_pipe());
    process.fds = {in.read.get(), out.write.get(), err.write.get()};
  }
  const pid_t pid = RANKD_TRY(spawn(std::move(process))).pid;

  Session& session = sessions_[id];
  session.pid = pid;
  session.has_terminal = request.start().has_terminal();
  const auto on_output = [this, id] { read_output(id); };
  session.in.emplace(loop_, std::move(in.write), [this, id] { write_input(id); })
      .wait_for(false, false);
  session.out.emplace(loop_, std::move(out.read), on_output).wait_for(false, false);
  if (err.read) session.err.emplace(loop_, std::move(err.read), on_output).wait_for(false, false);
  return {};
}

void ExecSessions::write_input(uint64_t id) {
  Session& session = sessions_.at(id);
  if (session.in) {
    const ssize_t count =
        write(session.in->fd().get(), session.unwritten.data(), session.unwritten.size());
    if (count < 0 && errno != EAGAIN) session.in.reset();
    session.unwritten.erase(0, std::max<ssize_t>(count, 0));
  }
  if (session.in) session.in->wait_for(false, !session.unwritten.empty());
  if (!session.in || session.unwritten.empty()) answer(id, wire::ExecRequest::kInput);
}

void ExecSessions::read_output(uint64_t id) {
  Session& session = sessions_.at(id);
  if (!session.is_read) return;
  wire::ExecReply reply;
  reply.set_out(read_available(session.out));
  reply.set_err(read_available(session.err));
  const bool is_quiet = reply.out().empty() && reply.err().empty();
  session.is_read = is_quiet && !session.exit_code;
  for (std::optional<FdWatch>* stream : {&session.out, &session.err}) {
    if (*stream) (*stream)->wait_for(session.is_read, false);
  }
  if (session.is_read) return;
  if (is_quiet) {
    reply.set_exit_code(*session.exit_code);
    sessions_.erase(id);
  }
  answer(id, wire::ExecRequest::kRead, std::move(reply));
}

void ExecSessions::handle_exit(pid_t pid, int status) {
  const auto found = std::ranges::find_if(sessions_, [pid](const auto& entry) {
    return entry.second.pid == pid && !entry.second.exit_code;
  });
  if (found == sessions_.end() || WIFSTOPPED(status)) return;
  found->second.exit_code =
      WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
  read_output(found->first);
}

// Ends a command with SIGHUP, which unlike SIGKILL lets a debugger remove its breakpoints.
void ExecSessions::hang_up(uint64_t id) {
  const auto entry = sessions_.extract(id);
  if (entry.mapped().is_read) answer(id, wire::ExecRequest::kRead, cut_off());
  if (entry.mapped().exit_code) return;
  for (const int signal : {SIGHUP, SIGCONT}) kill(-entry.mapped().pid, signal);
}

void ExecSessions::hang_up_all() {
  while (any_open()) hang_up(sessions_.begin()->first);
}

void ExecSessions::answer(uint64_t id, wire::ExecRequest::KindCase kind,
                          wire::ExecReply reply) const {
  wire::ExecAnswer message;
  message.set_session(id);
  (*message.mutable_reply() = std::move(reply)).set_answers(kind);
  callbacks_.answer(std::move(message));
}

}  // namespace rankd
