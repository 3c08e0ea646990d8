#include "lib/session/attempt/launcher_signals.h"

#include <csignal>

#include "lib/base/os/surroundings.h"

namespace rankd {
namespace {

// One signal from a scheduler may reach rankrun by two paths, and reach some ranks directly as
// well. Holding it this long lets the copies merge, and lets the shepherds see which signals their
// ranks have already had.
constexpr std::chrono::milliseconds kSignalHold(250);
// rankrun suspends itself once the ranks have been told to, or after waiting this long for the
// cluster. The controller's disk alone can hold up an answer for more than a second.
constexpr std::chrono::milliseconds kSuspendLimit(5000);

}  // namespace

LauncherSignals::LauncherSignals(Loop& loop, SessionClock& clock, bool in_allocation,
                                 SlurmSignals* slurm, std::span<const int> also_forwarded)
    : in_allocation_(in_allocation),
      callbacks_{.forward = [this](int /*signal*/) { note_forwarded(); },
                 .interrupt = [](int /*signal*/) {},
                 .on_warning =
                     [this, &loop](int signal) {
                       if (early_signal_ == 0) early_signal_ = signal;
                       loop.stop();
                     }},
      held_timer_(clock.make_timer([this] {
        for (const int signal : std::exchange(held_, {})) act_on(signal);
      })),
      suspend_timer_(clock.make_timer([this] { note_forwarded(); })) {
  std::set<int> watched{SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGURG, SIGCONT};
  watched.insert(also_forwarded.begin(), also_forwarded.end());
  watched.erase(SIGTSTP);
  for (const int signal : watched) {
    // Leave SIGHUP ignored if it was, as under nohup.
    if (signal == SIGHUP && is_signal_ignored(signal)) continue;
    watches_.emplace_back(loop, signal, [this, signal] { handle_signal(signal); });
  }
  watches_.emplace_back(loop, SIGTSTP, [this] {
    is_suspending_ = true;
    suspend_timer_->start(kSuspendLimit);
    callbacks_.forward(SIGTSTP);
  });
  if (slurm == nullptr) return;
  slurm->listen([this](int signal) {
    // Drop Slurm's copy of a SIGINT that has already arrived, or it would count as the user's
    // second Ctrl-C.
    if (signal != SIGINT || !is_interrupted_) handle_signal(signal);
  });
}

void LauncherSignals::handle_signal(int signal) {
  if (signal != SIGCONT && callbacks_.on_warning) callbacks_.on_warning(signal);
  if (in_allocation_ && (signal == SIGTERM || is_warning_signal(signal))) {
    held_.insert(signal);
    held_timer_->start_unless_running(kSignalHold);
  } else {
    act_on(signal);
  }
}

void LauncherSignals::act_on(int signal) {
  if (signal == SIGCONT) is_suspending_ = false;
  if (signal == SIGINT || signal == SIGTERM || signal == SIGQUIT || signal == SIGHUP) {
    is_interrupted_ = true;
    callbacks_.interrupt(signal);
  } else {
    callbacks_.forward(signal);
  }
}

void LauncherSignals::note_forwarded() {
  if (std::exchange(is_suspending_, false)) raise(SIGSTOP);
}

}  // namespace rankd
