// gRPC's completion queues, and the threads that pass completed operations to the loop.
#pragma once

#include <grpcpp/completion_queue.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "lib/base/loop/loop.h"

namespace rankd {

// What to do on the loop when an operation completes.
using Completion = std::move_only_function<void(bool ok)>;

// Every operation on these queues takes its tag from here.
void* completion_tag(Completion completion);

// This object's threads never end, so it must last as long as the process.
class CompletionQueues {
 public:
  CompletionQueues(Loop& loop, std::shared_ptr<grpc::ServerCompletionQueue> first)
      : loop_(loop), queue_(std::move(first)) {}

  grpc::ServerCompletionQueue* first() const { return queue_.get(); }
  // Gives a queue for one more call's operations. The call counts towards that queue's load while
  // it holds the pointer.
  std::shared_ptr<grpc::CompletionQueue> with_room(size_t open_calls);
  // Does nothing the second time.
  void start_polling();

 private:
  bool poll_for_next(void*& done, bool& ok);
  void forward_completions(grpc::CompletionQueue& queue, std::chrono::milliseconds nap);

  Loop& loop_;
  // The thread of this queue polls for every connection.
  std::shared_ptr<grpc::ServerCompletionQueue> queue_;
  std::vector<std::shared_ptr<grpc::CompletionQueue>> further_queues_;
  bool polling_ = false;
  std::atomic<bool> is_crowded_ = false;
};

}  // namespace rankd
