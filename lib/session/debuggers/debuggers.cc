#include "lib/session/debuggers/debuggers.h"

#include <unistd.h>

#include <csignal>

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kShortJob(100);

}  // namespace

Debuggers::Debuggers(const RunContext& context, v1::JobSpec& spec, AttachedJob& job, Say say)
    : attached_(job),
      job_(job.record()),
      verbose_(context.verbose),
      say_(std::move(say)),
      hold_(spec.hold()),
      is_held_for_mpir_(hold_ == v1::HOLD_NONE && MPIR_being_debugged != 0),
      tools_(context.loop, job.link(),
             {.table = std::bind_front(&Debuggers::table, this),
              .on_signal = std::bind_front(&AttachedJob::signal, &job),
              .say = say_}),
      age_timer_(context.clock.make_timer([this] {
        has_lasted_ = true;
        review();
      })) {
  if (is_held_for_mpir_) spec.set_hold(v1::HOLD_ON_EXEC);
}

Debuggers::~Debuggers() {
  MPIR_proctable_size = 0;
  MPIR_proctable = nullptr;
}

void Debuggers::review() {
  if (!job_.planned() || job_.result() || !mpir_rows_.empty()) return;
  if (!has_lasted_ && !is_debugged()) {
    age_timer_->start_unless_running(kShortJob);
    return;
  }
  if (!std::exchange(is_open_, true)) open_to_tools();
  if (!job_.all_started()) return;
  fill_mpir_table();
  if (is_held_for_mpir_) attached_.signal(SIGCONT);
  if (hold_ == v1::HOLD_NONE) return;
  say_(fmt::format("job {} is held {}; `kill -CONT {}` releases it", job_.id().value,
                   hold_ == v1::HOLD_ON_EXEC ? "before its first instruction" : "in MPI_Init",
                   getpid()));
}

const ProcessTable& Debuggers::table() { return table_ ? *table_ : table_.emplace(job_); }

void Debuggers::open_to_tools() {
  if (const Result<> open = tools_.listen(attached_.name_space()); !open)
    verbose_.note("PMIx tools cannot connect: " + open.error().message);
}

void Debuggers::fill_mpir_table() {
  for (Rank rank; rank.value < job_.size(); ++rank.value) {
    mpir_rows_.push_back({table().host(rank).c_str(), table().executable(rank).c_str(),
                          static_cast<int>(job_.pid(rank))});
  }
  MPIR_proctable = mpir_rows_.data();
  MPIR_proctable_size = static_cast<int>(mpir_rows_.size());
  MPIR_debug_state = kMpirDebugSpawned;
  // A debugger stops rankrun in this call while it attaches to the ranks.
  MPIR_Breakpoint();
}

}  // namespace rankd
