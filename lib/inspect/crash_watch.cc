#include "lib/inspect/crash_watch.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/inspect/process_tree.h"

namespace rankd {
namespace {

// The stack travels with the rank's end, and a node passes on no end of 16 KiB.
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

}  // namespace

void CrashWatch::take_crash(pid_t thread) {
  const pid_t pid = parse_number<pid_t>(read_status_field(thread, "Tgid")).value_or(0);
  const std::optional<uint32_t> local = find_rank_above(pid, ranks_);
  if (!local) return;
  waiting_.crashed.push_back({*local, pid, thread});
  // The one that has crashed is released first.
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
    sampling_.emplace(loop_, tracer_, sampled_.crashed, false, [this] { finish(); });
  }
}

void CrashWatch::finish() {
  for (StackSampling::Thread& thread : sampling_->threads()) {
    if (!thread.stack) continue;
    v1::Stack& stack = *thread.stack;
    while (stack.ByteSizeLong() > kLargestCrashBytes) stack.mutable_frames()->DeleteSubrange(0, 1);
    if (thread.id != thread.pid)
      stack.set_thread(to_valid_utf8(read_status_field(thread.id, "Name")));
    ranks_.note_crash(thread.local, std::move(stack));
  }
  sampling_.reset();
  for (const pid_t thread : sampled_.held) tracer_.release(thread);
  review();
}

}  // namespace rankd
