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

int64_t TimeLimits::check(Job& job) {
  if (job.ended()) return kNever;
  const v1::Ending& ending = job.record.spec().ending();
  const uint64_t timeout_ms =
      ending.timeout_ms() > 0 ? ending.timeout_ms() : job.header.longest_ms();
  int64_t limit_ns = kNever;
  if (timeout_ms > 0 && job.record.planned() && !job.record.first_stop())
    limit_ns = job.record.planned_ns() + static_cast<int64_t>(timeout_ms) * kMillisecond;
  if (limit_ns <= now_ns_) {
    limit_ns = kNever;
    StopOrder order{.reason = v1::STOP_REASON_TIMEOUT,
                    .message = ending.timeout_ms() == 0
                                   ? describe_site_limit(job)
                                   : fmt::format("the job reached its time limit of {:g} s",
                                                 in_seconds(timeout_ms))};
    if (ending.stack_traces()) {
      stop_with_stacks(job, std::move(order));
    } else {
      jobs_.stop(job, order);
    }
  }
  return std::min({limit_ns, check_launcher(job), check_overrun(job)});
}

// A long grace period or a stalled reader must not keep the cores far beyond the site's limit.
int64_t TimeLimits::check_overrun(Job& job) {
  constexpr int64_t kLongestOverrun = 60 * kSecond;
  if (job.header.longest_ms() == 0 || !job.record.planned()) return kNever;
  const int64_t end_ns = job.record.planned_ns() + kLongestOverrun +
                         static_cast<int64_t>(job.header.longest_ms()) * kMillisecond;
  if (end_ns > now_ns_) return end_ns;
  jobs_.stop(job, {v1::STOP_REASON_TIMEOUT, SIGKILL, describe_site_limit(job), true});
  return kNever;
}

int64_t TimeLimits::check_launcher(Job& job) {
  if (job.abandon_ns > now_ns_) return job.abandon_ns;
  // The ranks get their grace, and then the output that nobody will read is dropped.
  const bool stopping = job.record.first_stop().has_value();
  jobs_.stop(job, {v1::STOP_REASON_ABANDONED, stopping ? SIGKILL : SIGTERM,
                   "its rankrun did not come back", stopping});
  const auto grace_ms = static_cast<int64_t>(job.record.last_stop().grace_ms());
  job.abandon_ns = stopping ? kNever : now_ns_ + (grace_ms + 1) * kMillisecond;
  return job.abandon_ns;
}

void TimeLimits::handle_idleness(Job& job, uint32_t node, bool idle) {
  if (job.record.spec().ending().idle_timeout_ms() == 0) return;
  if (idle) {
    job.idle_nodes.insert(NodeIndex(node));
    idling_.insert(jobs_.root_of(job).id());
  } else {
    job.idle_nodes.erase(NodeIndex(node));
  }
}

void TimeLimits::node_gone(const Node& node) {
  for (const auto& [id, held] : node.jobs) {
    if (const auto index = jobs_.index_of(node, id))
      handle_idleness(*jobs_.find(id), *index, false);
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

int64_t TimeLimits::check_idle_jobs() {
  int64_t next_ns = kNever;
  std::erase_if(idling_, [&](JobId id) {
    Job* job = jobs_.find(id);
    if (job == nullptr || job->ended() || job->record.first_stop()) return true;
    if (const int64_t due_ns = idle_from(*job); due_ns > now_ns_) {
      next_ns = std::min(next_ns, due_ns);
      return false;
    }
    stop_with_stacks(
        *job, {.reason = v1::STOP_REASON_TIMEOUT,
               .message = fmt::format("no rank has written anything for {:g} s",
                                      in_seconds(job->record.spec().ending().idle_timeout_ms())),
               .idle = true});
    return false;
  });
  return next_ns;
}

void TimeLimits::stop_with_stacks(Job& job, StopOrder order) {
  if (std::exchange(job.awaits_stacks, true)) return;
  wire::SampleOrder request;
  request.mutable_stacks();
  const auto stop = [this, id = job.id(), order = std::move(order)](wire::Sample sample) {
    Job* sampled = jobs_.find(id);
    if (sampled == nullptr || sampled->ended()) return;
    sampled->awaits_stacks = false;
    // A rank may have written meanwhile.
    if (order.idle && idle_from(*sampled) > now_ns_) return;
    jobs_.note_stacks(*sampled, fit_to_store(stacks_of(std::move(sample))));
    jobs_.stop(*sampled, order);
  };
  if (!samplings_.begin(job, std::move(request), stop)) stop({});
}

}  // namespace rankd
