#include "lib/shepherd/inspect/crash_watch.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/model/job/exit_status.h"
#include "lib/shepherd/inspect/process_tree.h"

namespace rankd {
namespace {

// The stack is sent inside the rank's RankEnd, and a node refuses a RankEnd of 16 KiB.
constexpr size_t kLargestCrashBytes = 10 << 10;

std::optional<uint32_t> find_rank_above(pid_t pid, const Ranks& ranks) {
  while (const std::optional<ProcessState> state = read_process_state(pid)) {
    for (const pid_t candidate : {pid, state->group}) {
      if (const auto found = ranks.running().find(candidate); found != ranks.running().end())
        return found->second;
    }
    pid = state->parent;
  }
  return std::nullopt;
}

// The processes from the parent of `pid` up to its rank. Empty unless all of them are shells.
std::vector<pid_t> find_shells_above(pid_t pid, const Ranks& ranks) {
  std::vector<pid_t> shells;
  while (!ranks.is_rank(pid)) {
    pid = read_process_state(pid).value_or(ProcessState()).parent;
    if (!is_shell(pid)) return {};
    shells.push_back(pid);
  }
  return shells;
}

}  // namespace

bool CrashWatch::Crash::explains(const v1::RankEnd& end) const {
  if (is_own || std::cmp_equal(end.signal(), signal) || end.code() == kExitSignalBase + signal)
    return true;
  const bool has_failed = end.outcome() == v1::OUTCOME_UNFINALIZED ||
                          (end.outcome() == v1::OUTCOME_EXITED && end.code() != 0);
  return has_failed && !waiting_shells.empty();
}

// On a busy host, a child can run and crash before its parent has got as far as reporting the fork.
void CrashWatch::handle_new_program(pid_t thread, pid_t child) {
  for (auto& [local, crash] : crashes_) {
    if (child == crash.process || std::ranges::count(crash.waiting_shells, child) > 0) continue;
    if (std::ranges::count(crash.waiting_shells, thread) > 0) crash.waiting_shells.clear();
  }
}

void CrashWatch::drop_handled(v1::JobEvent::NodeProgress& progress, const JobMap& map) {
  for (v1::RankEnd& end : *progress.mutable_ended()) {
    const auto entry = crashes_.extract(*map.local_rank(Rank(end.rank())));
    if (entry && !(entry.mapped().is_noted && entry.mapped().explains(end))) end.clear_crash();
  }
}

void CrashWatch::handle_crash(pid_t thread, int signal) {
  const pid_t pid = parse_number<pid_t>(read_status_field(thread, "Tgid")).value_or(0);
  const std::optional<uint32_t> local = find_rank_above(pid, ranks_);
  if (!local) return;
  // No child's crash replaces that of the rank itself.
  if (Crash& crash = crashes_[*local]; !crash.is_own)
    crash = {pid, thread, signal, ranks_.is_rank(pid), find_shells_above(pid, ranks_)};
  waiting_.crashed.push_back({*local, pid, thread});
  // List the crashed thread first, so that it is released first.
  std::vector<pid_t> threads = list_threads(pid);
  std::erase(threads, thread);
  threads.insert(threads.begin(), thread);
  for (const pid_t each : threads) {
    if (tracer_.hold(each)) waiting_.held.push_back(each);
  }
}

void CrashWatch::review() {
  if (sampling_) {
    sampling_->review();
  } else if (!waiting_.crashed.empty()) {
    sampled_ = std::exchange(waiting_, {});
    sampling_.emplace(loop_, tracer_, sampled_.crashed, false, monotonic_ns(),
                      [this] { finish(); });
  }
}

void CrashWatch::finish() {
  for (StackSampling::Thread& thread : sampling_->threads()) {
    const auto crash = crashes_.find(thread.local);
    if (!thread.stack || crash == crashes_.end() || crash->second.thread != thread.id) continue;
    v1::Stack& stack = *thread.stack;
    while (stack.ByteSizeLong() > kLargestCrashBytes) stack.mutable_frames()->DeleteSubrange(0, 1);
    if (thread.id != thread.pid)
      stack.set_thread(to_valid_utf8(read_status_field(thread.id, "Name")));
    ranks_.note_crash(thread.local, std::move(stack));
    crash->second.is_noted = true;
  }
  sampling_.reset();
  for (const pid_t thread : sampled_.held) tracer_.release(thread);
  review();
}

}  // namespace rankd
