#include "lib/shepherd/inspect/stack_sampling.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/model/job/sample.h"
#include "lib/shepherd/inspect/process_tree.h"

namespace rankd {
namespace {

constexpr const char* kUnwindProgram = "rankd-unwind";
// A thread gets one gap to come out of an uninterruptible sleep, and kMostLooks gaps to get a CPU
// and stop.
constexpr std::chrono::milliseconds kLookGap(500);
constexpr int kMostLooks = 6;

}  // namespace

StackSampling::StackSampling(Loop& loop, Tracer& tracer, std::vector<Thread> threads,
                             bool all_frames, int64_t asked_ns, Task on_done)
    : loop_(loop),
      tracer_(tracer),
      threads_(std::move(threads)),
      all_frames_(all_frames),
      look_timer_(loop, [this] { give_up_on_awaited(); }),
      limit_timer_(loop, [this] { finish("its stack could not be read in time"); }),
      done_timer_(loop, std::move(on_done)) {
  for (Thread& thread : threads_) {
    if (const Result<> held = tracer_.hold(thread.id); held) {
      held_.push_back(&thread);
    } else {
      thread.stack = Failure(held.error());
    }
  }
  look_timer_.repeat(kLookGap);
  const int64_t left_ns = asked_ns + kNodeStacksLimit - monotonic_ns();
  limit_timer_.start(std::chrono::milliseconds(left_ns / kMillisecond));
  review();
}

StackSampling::~StackSampling() {
  release_all();
  signal_pidfd(helper_.pidfd, SIGKILL);
}

void StackSampling::review() {
  const auto is_awaited = [this](const Thread* thread) { return tracer_.is_awaited(thread->id); };
  if (!is_stopping_ || std::ranges::any_of(held_, is_awaited)) return;
  is_stopping_ = false;
  look_timer_.stop();
  if (const Result<> started = start_helper(); !started) finish(started.error().message);
}

void StackSampling::give_up_on_awaited() {
  ++looks_;
  std::erase_if(held_, [this](Thread* thread) {
    if (!tracer_.is_awaited(thread->id)) return false;
    const bool is_stuck = read_status_field(thread->id, "State").starts_with('D');
    if (!is_stuck && looks_ < kMostLooks) return false;
    thread->stack = is_stuck ? fail("it is in uninterruptible sleep") : fail("it did not stop");
    tracer_.release(thread->id);
    return true;
  });
  review();
}

Result<> StackSampling::start_helper() {
  FdPair sockets = RANKD_TRY(make_socket_pair());
  const Fd null = RANKD_TRY(open_file("/dev/null", O_WRONLY));
  const std::string program = sibling_program(kUnwindProgram);
  // The environment is left empty, so that libdw contacts no debuginfod server.
  SpawnRequest helper{.paths = {program},
                      .argv = {program},
                      .fds = {sockets.write.get(), null.get(), null.get()},
                      .dies_with_parent = true};
  wire::UnwindRequest request;
  request.set_all_frames(all_frames_);
  // Only a process that may trace another can open its memory, so open it here for rankd-unwind.
  std::vector<Fd> memories;
  wire::UnwindRequest::Process* process = nullptr;
  pid_t pid = 0;
  for (Thread* thread : held_) {
    thread->stack = fail_as(ErrorKind::kNotFound, "it has ended");
    const std::optional<std::string> registers = Tracer::read_registers(thread->id);
    if (!registers) continue;
    if (thread->pid != pid) {
      Result<Fd> memory = open_file(fmt::format("/proc/{}/mem", thread->id), O_RDONLY);
      if (!memory) {
        thread->stack = Failure(memory.error());
        continue;
      }
      pid = thread->pid;
      process = request.add_processes();
      process->set_pid(thread->id);
      process->set_memory_fd(static_cast<int>(helper.fds.size()));
      helper.fds.push_back(memories.emplace_back(*std::move(memory)).get());
    }
    wire::UnwindRequest::Thread& entry = *process->add_threads();
    entry.set_tid(thread->id);
    entry.set_registers(*registers);
    asked_.push_back(thread);
  }
  if (asked_.empty()) {
    // Each thread's `stack` already says why it could not be sampled.
    release_all();
    return fail("no thread is left to sample");
  }
  helper_ = RANKD_TRY(spawn(std::move(helper)));
  link_.emplace(loop_, std::move(sockets.read),
                Connection::Callbacks{[this](std::string_view frame) { handle_reply(frame); },
                                      [this] { finish("rankd-unwind has failed"); }});
  link_->send(request);
  return {};
}

void StackSampling::handle_reply(std::string_view frame) {
  wire::UnwindReply reply;
  if (!decode_message(reply, frame) || std::cmp_not_equal(reply.stacks_size(), asked_.size()))
    return;
  release_all();
  for (size_t at = 0; v1::Stack & stack : *reply.mutable_stacks()) {
    Thread& thread = *asked_[at++];
    if (stack.frames().empty()) {
      thread.stack = fail("its stack cannot be unwound");
    } else {
      thread.stack = std::move(stack);
    }
  }
  if (++replies_ == 2) finish({});
}

void StackSampling::release_all() {
  for (const Thread* thread : std::exchange(held_, {})) tracer_.release(thread->id);
}

// Ends the sample. `why` becomes the error of each thread that is still held, and so has no stack.
void StackSampling::finish(const std::string& why) {
  for (Thread* thread : held_) thread->stack = fail("{}", to_valid_utf8(why));
  release_all();
  is_stopping_ = false;
  link_.reset();
  done_timer_.start({});
}

}  // namespace rankd
