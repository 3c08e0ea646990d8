#include "lib/base/loop/loop.h"

#include <uv.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace rankd {

struct LoopHandle {
  explicit LoopHandle(Task task) : callback(std::move(task)) { any.data = this; }
  static void call(const auto* handle) { static_cast<LoopHandle*>(handle->data)->callback(); }

  union {
    uv_handle_t any;
    uv_timer_t timer;
    uv_poll_t poll;
    uv_signal_t signal;
  };
  Task callback;
  int events = 0;
};

namespace {

// Aborts if a libuv call has failed, which happens only when descriptors or memory have run out.
void must(int status, const char* what) {
  if (status == 0) return;
  fmt::print(stderr, "rankd: cannot {}: {}\n", what, uv_strerror(status));
  std::abort();
}

}  // namespace

void CloseLoopHandle::operator()(LoopHandle* handle) const {
  uv_close(&handle->any, [](uv_handle_t* any) { delete static_cast<LoopHandle*>(any->data); });
}

Loop::Loop() : loop_(std::make_unique<uv_loop_t>()), wake_(std::make_unique<uv_async_t>()) {
  must(uv_loop_init(loop_.get()), "make an event loop");
  wake_->data = this;
  must(uv_async_init(loop_.get(), wake_.get(),
                     [](uv_async_t* wake) { static_cast<Loop*>(wake->data)->run_posted(); }),
       "make an event loop");
}

Loop::~Loop() {
  posted_.clear();
  last_ = nullptr;
  uv_close(reinterpret_cast<uv_handle_t*>(wake_.get()), nullptr);
  uv_run(loop_.get(), UV_RUN_NOWAIT);
  uv_loop_close(loop_.get());
}

void Loop::run() { uv_run(loop_.get(), UV_RUN_DEFAULT); }

void Loop::stop() { uv_stop(loop_.get()); }

void Loop::post(Task task) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(task));
  if (posted_.size() == 1) uv_async_send(wake_.get());
}

void Loop::post_last(Task task) {
  last_ = std::move(task);
  uv_async_send(wake_.get());
}

void Loop::run_posted() {
  std::vector<Task> tasks;
  {
    const std::scoped_lock lock(mutex_);
    tasks.swap(posted_);
  }
  for (Task& task : tasks) task();
  if (!last_) return;
  {
    const std::scoped_lock lock(mutex_);
    if (!posted_.empty()) return;
  }
  std::exchange(last_, nullptr)();
}

Timer::Timer(Loop& loop, Task on_time) : handle_(new LoopHandle(std::move(on_time))) {
  uv_timer_init(loop.native(), &handle_->timer);
}

void Timer::start(std::chrono::milliseconds delay) {
  uv_update_time(handle_->timer.loop);
  // If a timer's callback starts a timer of 0 ms, libuv runs it at once, which could starve I/O.
  uv_timer_start(
      &handle_->timer, [](uv_timer_t* timer) { LoopHandle::call(timer); },
      std::max<int64_t>(delay.count(), 1), 0);
}

void Timer::start_unless_running(std::chrono::milliseconds delay) {
  if (uv_is_active(&handle_->any) == 0) start(delay);
}

void Timer::repeat(std::chrono::milliseconds period) {
  start(period);
  uv_timer_set_repeat(&handle_->timer, period.count());
}

void Timer::stop() { uv_timer_stop(&handle_->timer); }

FdWatch::FdWatch(Loop& loop, Fd fd, Task on_ready) : FdWatch(loop, fd.get(), std::move(on_ready)) {
  fd_ = std::move(fd);
}

FdWatch::FdWatch(Loop& loop, int fd, Task on_ready) : handle_(new LoopHandle(std::move(on_ready))) {
  must(uv_poll_init(loop.native(), &handle_->poll, fd), "watch a descriptor");
  wait_for(true, false);
}

void FdWatch::wait_for(bool readable, bool writable) {
  const int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
  if (std::exchange(handle_->events, events) == events) return;
  uv_poll_start(&handle_->poll, events, [](uv_poll_t* poll, int status, int /*events*/) {
    // libuv stops watching a descriptor that has an error, though data may be left to read.
    auto* handle = static_cast<LoopHandle*>(poll->data);
    if (status < 0) uv_poll_start(poll, handle->events, poll->poll_cb);
    handle->callback();
  });
}

SignalWatch::SignalWatch(Loop& loop, int signal, Task on_signal)
    : handle_(new LoopHandle(std::move(on_signal))) {
  must(uv_signal_init(loop.native(), &handle_->signal), "watch a signal");
  uv_signal_start(
      &handle_->signal, [](uv_signal_t* handle, int /*signal*/) { LoopHandle::call(handle); },
      signal);
}

}  // namespace rankd
