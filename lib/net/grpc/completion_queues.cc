#include "lib/net/grpc/completion_queues.h"

#include <grpc/grpc.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace rankd {
namespace {

// Debian's gRPC searches all of a queue's open operations whenever one completes.
constexpr int kCallsPerQueue = 1024;
// A further queue's thread would be woken for each completion, unless it let some gather.
constexpr std::chrono::milliseconds kNap(5);

// How often the calling thread has given up its CPU.
int64_t count_own_waits() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

void* completion_tag(Completion completion) { return new Completion(std::move(completion)); }

std::shared_ptr<grpc::CompletionQueue> CompletionQueues::with_room(size_t open_calls) {
  const auto has_room = [](const auto& queue) { return queue.use_count() <= kCallsPerQueue; };
  is_crowded_ = open_calls >= kCallsPerQueue;
  if (has_room(queue_)) return queue_;
  const auto found = std::ranges::find_if(further_queues_, has_room);
  if (found != further_queues_.end()) return *found;
  const grpc_completion_queue_attributes kind{GRPC_CQ_CURRENT_VERSION, GRPC_CQ_NEXT,
                                              GRPC_CQ_NON_POLLING};
  further_queues_.push_back(std::make_shared<grpc::CompletionQueue>(
      grpc_completion_queue_create(grpc_completion_queue_factory_lookup(&kind), &kind, nullptr)));
  forward_completions(*further_queues_.back(), kNap);
  return further_queues_.back();
}

void CompletionQueues::start_polling() {
  if (!std::exchange(polling_, true)) forward_completions(*queue_, {});
}

// With thousands of connections, waking for each message would cost more than reading it. So
// whenever the poller has had to wait, it lets the next ones gather.
bool CompletionQueues::poll_for_next(void*& done, bool& ok) {
  while (is_crowded_) {
    const int64_t waits = count_own_waits();
    const auto until = std::chrono::system_clock::now() + std::chrono::milliseconds(1);
    if (queue_->AsyncNext(&done, &ok, until) == grpc::CompletionQueue::GOT_EVENT) return true;
    if (count_own_waits() != waits) std::this_thread::sleep_for(kNap);
  }
  return queue_->Next(&done, &ok);
}

void CompletionQueues::forward_completions(grpc::CompletionQueue& queue,
                                           std::chrono::milliseconds nap) {
  std::thread([this, &queue, nap] {
    void* done = nullptr;
    bool ok = false;
    const auto poll_once = [&] {
      return queue.AsyncNext(&done, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC)) ==
             grpc::CompletionQueue::GOT_EVENT;
    };
    while (nap.count() == 0 ? poll_for_next(done, ok) : queue.Next(&done, &ok)) {
      do {
        loop_.post([completion = std::unique_ptr<Completion>(static_cast<Completion*>(done)), ok] {
          (*completion)(ok);
        });
      } while (nap.count() > 0 && poll_once());
      std::this_thread::sleep_for(nap);
    }
  }).detach();
}

}  // namespace rankd
