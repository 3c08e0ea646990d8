#include "lib/controller/logic/time_limits.h"

#include <algorithm>

namespace rankd {
namespace {

// The stacks are kept with the job, and go to everyone who watches it.
constexpr size_t kLargestStoredStacks = 1 << 20;

double in_seconds(uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

std::string describe_site_limit(const Job& job) {
  return fmt::format("the job reached the limit of {} s for {}", job.header.longest_ms() / 1000,
                     job.header.longest_for());
}

std::string describe_idleness(const v1::Ending& ending) {
  const double seconds = in_seconds(ending.idle_timeout_ms());
  if (ending.progress_file().empty())
    return fmt::format("no rank has written anything for {:g} s", seconds);
  return fmt::format("the progress file {} has not changed for {:g} s", ending.progress_file(),
                     seconds);
}

v1::Stacks fit_to_store(v1::Stacks stacks) {
  v1::Stacks kept;
  RankSet left_out;
  size_t bytes = 0;
  const auto keep_what_fits = [&](auto& entries, auto& into) {
    for (auto& entry : entries) {
      bytes += entry.ByteSizeLong();
      if (bytes <= kLargestStoredStacks) {
        *into.Add() = std::move(entry);
      } else {
        left_out |= *RankSet::parse(entry.ranks());
      }
    }
  };
  stacks.DiscardUnknownFields();
  keep_what_fits(*stacks.mutable_unsampled(), *kept.mutable_unsampled());
  keep_what_fits(*stacks.mutable_stacks(), *kept.mutable_stacks());
  if (!left_out.empty()) {
    v1::Unsampled& rest = *kept.add_unsampled();
    rest.set_ranks(left_out.to_string());
    rest.set_reason("there are too many different stacks to keep");
  }
  return kept;
}

}  // namespace

void TimeLimits::check_wall_time(Job& job) {
  // A long grace period or a stalled reader must not keep the cores far beyond the site's limit.
  constexpr int64_t kLongestOverrun = 60 * kSecond;
  if (job.ended() || !job.record.planned()) return;
  const auto after_launch = [&](uint64_t time_ms, int64_t extra_ns) {
    if (time_ms == 0) return kNever;
    return job.record.planned_ns() + static_cast<int64_t>(time_ms) * kMillisecond + extra_ns;
  };
  const uint64_t own_ms = job.record.spec().ending().timeout_ms();
  const uint64_t timeout_ms = own_ms > 0 ? own_ms : job.header.longest_ms();
  const int64_t stop_ns = job.record.first_stop() ? kNever : after_launch(timeout_ms, 0);
  const int64_t kill_ns = after_launch(job.header.longest_ms(), kLongestOverrun);
  const auto if_ahead = [&](int64_t time_ns) { return time_ns > now_ns_ ? time_ns : kNever; };
  const int64_t warn_ns = warn_if_due(job, stop_ns);
  deadlines_.set({DeadlineId::Kind::kTimeLimit, job.id().value},
                 std::min({warn_ns, if_ahead(stop_ns), if_ahead(kill_ns)}));
  if (stop_ns <= now_ns_) stop_for_timeout(job, timeout_ms);
  if (kill_ns <= now_ns_)
    jobs_.stop(job, {v1::STOP_REASON_TIMEOUT, SIGKILL, describe_site_limit(job), true});
}

// Returns the time of a warning that is still to come, or kNever. `stop_ns` is when the controller
// itself will stop the job. A spawned job gets the signal together with its root.
int64_t TimeLimits::warn_if_due(Job& job, int64_t stop_ns) {
  // The key is stored with the signal, so a controller that restarts does not warn again.
  const std::string key = "the warning before the time limit";
  const v1::Ending& ending = job.record.spec().ending();
  const int signal = static_cast<int>(ending.warn_signal());
  const int64_t limit_ns =
      std::min(stop_ns, ending.scheduler_end_ns() > 0 ? ending.scheduler_end_ns() : kNever);
  if (signal == 0 || limit_ns == kNever || job.record.first_stop() || job.signals.has_key(key) ||
      jobs_.root_of(job).id() != job.id()) {
    return kNever;
  }
  const int64_t warn_ns = limit_ns - static_cast<int64_t>(ending.warn_before_ms()) * kMillisecond;
  if (warn_ns > now_ns_) return warn_ns;
  if (warn_ns > job.record.planned_ns()) {
    jobs_.signal(job, signal, key);
  } else {
    // Ranks that have only just started have no handler yet, and would never save their state.
    jobs_.stop(job, {.reason = v1::STOP_REASON_CANCELLED,
                     .message = fmt::format("the job started less than {:g} s before its time "
                                            "limit, too late for its warning signal",
                                            in_seconds(ending.warn_before_ms()))});
  }
  return kNever;
}

void TimeLimits::stop_for_timeout(Job& job, uint64_t timeout_ms) {
  const v1::Ending& ending = job.record.spec().ending();
  StopOrder order{.reason = v1::STOP_REASON_TIMEOUT,
                  .message = ending.timeout_ms() == 0
                                 ? describe_site_limit(job)
                                 : fmt::format("the job reached its time limit of {:g} s",
                                               in_seconds(timeout_ms))};
  if (ending.timeout_signal() != 0) order.signal = static_cast<int>(ending.timeout_signal());
  if (ending.stack_traces()) {
    stop_with_stacks(job, std::move(order));
  } else {
    jobs_.stop(job, order);
  }
}

// The ranks first get their grace period. Then the output that nobody will read is dropped.
void TimeLimits::give_up_launcher(Job& job) {
  if (job.ended()) return;
  const bool stopping = job.record.first_stop().has_value();
  jobs_.stop(job, {v1::STOP_REASON_ABANDONED, stopping ? SIGKILL : SIGTERM,
                   "its rankrun did not come back", stopping});
  if (stopping) return;
  const auto grace_ms = static_cast<int64_t>(job.record.last_stop().grace_ms());
  deadlines_.set({DeadlineId::Kind::kLauncherReturn, job.id().value},
                 now_ns_ + (grace_ms + 1) * kMillisecond);
}

void TimeLimits::handle_idleness(Job& job, uint32_t node, bool idle) {
  if (job.record.spec().ending().idle_timeout_ms() == 0) return;
  if (idle) {
    job.idle_nodes.insert(NodeIndex(node));
    deadlines_.set_now({DeadlineId::Kind::kIdleLimit, jobs_.root_of(job).id().value});
  } else {
    job.idle_nodes.erase(NodeIndex(node));
  }
}

// When the job and those that it has spawned count as idle, unless something changes.
int64_t TimeLimits::idle_from(const Job& root) {
  const auto is_silent = [](const Job& job) {
    return job.record.planned() &&
           std::cmp_equal(job.idle_nodes.size(), job.record.plan().nodes_size());
  };
  const auto is_child_silent = [&](JobId child) { return is_silent(*jobs_.find(child)); };
  if (!is_silent(root) || !std::ranges::all_of(root.children, is_child_silent)) return kNever;
  return root.last_active_ns +
         static_cast<int64_t>(root.record.spec().ending().idle_timeout_ms()) * kMillisecond;
}

void TimeLimits::check_idleness(Job& root) {
  if (root.ended() || root.record.first_stop()) return;
  if (const int64_t due_ns = idle_from(root); due_ns > now_ns_) {
    deadlines_.set({DeadlineId::Kind::kIdleLimit, root.id().value}, due_ns);
    return;
  }
  stop_with_stacks(root, {.reason = v1::STOP_REASON_TIMEOUT,
                          .message = describe_idleness(root.record.spec().ending()),
                          .idle = true});
}

void TimeLimits::stop_with_stacks(Job& job, StopOrder order) {
  if (std::exchange(job.awaits_stacks, true)) return;
  wire::SampleOrder request;
  request.mutable_stacks();
  const auto stop = [this, id = job.id(), order = std::move(order)](wire::Sample sample) {
    Job* sampled = jobs_.find(id);
    if (sampled == nullptr || sampled->ended()) return;
    sampled->awaits_stacks = false;
    // A rank may have written meanwhile, and the wall time limit may have waited for this sample.
    if (order.idle && idle_from(*sampled) > now_ns_) {
      deadlines_.set_now({DeadlineId::Kind::kTimeLimit, id.value});
      deadlines_.set_now({DeadlineId::Kind::kIdleLimit, id.value});
      return;
    }
    jobs_.note_stacks(*sampled, fit_to_store(stacks_of(std::move(sample))));
    jobs_.stop(*sampled, order);
  };
  if (!samplings_.begin(job, std::move(request), stop)) stop({});
}

}  // namespace rankd
