#include "lib/shepherd/inspect/tracer.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/shepherd/inspect/process_tree.h"

namespace rankd {
namespace {

bool trace(__ptrace_request request, pid_t thread, long data = 0) {
  return ptrace(request, thread, nullptr, data) == 0;
}

// A program with a handler may survive the signal, as Java does. A handler that gives up raises the
// signal again with the default action.
bool is_fatal_crash(pid_t thread, int signal) {
  if (signal != SIGSEGV && signal != SIGBUS && signal != SIGFPE && signal != SIGILL &&
      signal != SIGABRT) {
    return false;
  }
  const auto is_in = [&](std::string_view mask) {
    const uint64_t bits = parse_number<uint64_t>(read_status_field(thread, mask), 16).value_or(0);
    return (bits >> (signal - 1) & 1) != 0;
  };
  return !is_in("SigCgt") && !is_in("SigIgn");
}

Failure explain_refusal(pid_t thread) {
  const std::string state = read_status_field(thread, "State");
  if (state.empty() || state.starts_with('Z')) return fail_as(ErrorKind::kNotFound, "it has ended");
  const pid_t tracer = parse_number<pid_t>(read_status_field(thread, "TracerPid")).value_or(0);
  if (tracer == 0) return fail("the kernel does not allow it to be traced");
  return fail("it is already traced by {}", to_valid_utf8(read_status_field(tracer, "Name")));
}

}  // namespace

void Tracer::watch(pid_t pid) {
  if (trace(PTRACE_SEIZE, pid,
            PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC))
    tracees_[pid] = {};
}

void Tracer::stop_watching(pid_t thread) {
  const auto found = tracees_.find(thread);
  if (found == tracees_.end()) return;
  found->second.is_watched = false;
  // ptrace can detach only from a stopped thread.
  trace(PTRACE_INTERRUPT, thread);
}

Result<> Tracer::hold(pid_t thread) {
  const auto known = tracees_.find(thread);
  const bool is_stopped = known != tracees_.end() && known->second.is_stopped;
  if (!is_stopped && !trace(PTRACE_INTERRUPT, thread)) {
    if (!trace(PTRACE_SEIZE, thread)) return explain_refusal(thread);
    tracees_[thread] = {.is_watched = false};
    trace(PTRACE_INTERRUPT, thread);
  }
  ++tracees_[thread].holds;
  return {};
}

void Tracer::release(pid_t thread) {
  const auto found = tracees_.find(thread);
  if (found == tracees_.end() || found->second.holds == 0) return;
  --found->second.holds;
  resume_unless_held(thread);
}

bool Tracer::is_awaited(pid_t thread) const {
  const auto found = tracees_.find(thread);
  return found != tracees_.end() && !found->second.is_stopped;
}

std::optional<std::string> Tracer::read_registers(pid_t thread) {
  std::string registers(1024, '\0');
  iovec room{registers.data(), registers.size()};
  if (ptrace(PTRACE_GETREGSET, thread, long{NT_PRSTATUS}, &room) != 0) return std::nullopt;
  registers.resize(room.iov_len);
  return registers;
}

void Tracer::handle_status(pid_t thread, int status) {
  if (!WIFSTOPPED(status)) {
    tracees_.erase(thread);
    return;
  }
  const int event = status >> 16;
  Tracee& tracee = tracees_[thread];
  tracee.is_stopped = true;
  tracee.is_suspended = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
  tracee.signal = event == 0 ? WSTOPSIG(status) : 0;
  if (tracee.is_watched && is_fatal_crash(thread, tracee.signal))
    callbacks_.on_crash(thread, tracee.signal);
  if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) {
    unsigned long child = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &child);
    callbacks_.on_new_program(thread, static_cast<pid_t>(child));
  } else if (event == PTRACE_EVENT_EXEC) {
    callbacks_.on_new_program(thread, 0);
  }
  resume_unless_held(thread);
}

void Tracer::resume_unless_held(pid_t thread) {
  const auto found = tracees_.find(thread);
  if (found == tracees_.end()) return;
  Tracee& tracee = found->second;
  if (!tracee.is_stopped || tracee.holds > 0) return;
  tracee.is_stopped = false;
  if (!tracee.is_watched) {
    trace(PTRACE_DETACH, thread, tracee.signal);
    tracees_.erase(found);
  } else {
    trace(tracee.is_suspended ? PTRACE_LISTEN : PTRACE_CONT, thread, tracee.signal);
  }
}

}  // namespace rankd
