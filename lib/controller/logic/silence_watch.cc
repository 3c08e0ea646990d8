#include "lib/controller/logic/silence_watch.h"

#include <algorithm>
#include <utility>

namespace rankd {
namespace {

// The longest time between two checks for silent nodes.
int64_t silence_check_gap_ns(const ControllerSettings& settings) {
  return settings.silence_limit_ns / 10;
}

}  // namespace

SilenceWatch::SilenceWatch(const ControllerSettings& settings, const int64_t& now_ns,
                           Deadlines& deadlines, Actions& actions, NodeTable& nodes,
                           Allocations& allocations, JobTable& jobs, Watchers& watchers)
    : settings_(settings),
      now_ns_(now_ns),
      deadlines_(deadlines),
      actions_(actions),
      nodes_(nodes),
      allocations_(allocations),
      jobs_(jobs),
      watchers_(watchers),
      last_silence_check_ns_(now_ns) {
  deadlines_.set_now({DeadlineId::Kind::kNodeSilence});
}

void SilenceWatch::note_greeting(Node& node) {
  node.last_heard_ns = now_ns_;
  if (std::exchange(node.awaited, false)) ++recent_returns_;
}

// All nodes share one deadline, since a deadline for each would move with every message.
void SilenceWatch::check(const std::function<void(Node&, const std::string& why)>& mark_down) {
  discount_handshake_time();
  int64_t next_ns = now_ns_ + silence_check_gap_ns(settings_);
  for (auto& [name, node] : nodes_.all()) {
    if (node.state == v1::NODE_STATE_DOWN) continue;
    if (const int64_t limit_ns = node.last_heard_ns + settings_.silence_limit_ns;
        limit_ns > now_ns_) {
      next_ns = std::min(next_ns, limit_ns);
      continue;
    }
    mark_down(node, fmt::format("{} was silent for {:g} s and is marked down", name,
                                static_cast<double>(settings_.silence_limit_ns) / kSecond));
  }
  deadlines_.set({DeadlineId::Kind::kNodeSilence}, next_ns);
}

void SilenceWatch::discount_own_pause() {
  const int64_t late_ns = now_ns_ - deadlines_.next_ns();
  if (late_ns < silence_check_gap_ns(settings_)) return;
  actions_.log.push_back(fmt::format("the controller did not run for at least {:.1f} s",
                                     static_cast<double>(late_ns) / kSecond));
  for (auto& [name, node] : nodes_.all()) node.last_heard_ns = now_ns_;
  allocations_.renew_all();
  for (const DeadlineId deadline : deadlines_.of_kind(DeadlineId::Kind::kLauncherReturn))
    watchers_.await_launcher(JobId(deadline.subject));
}

// After a restart, the nodes' handshakes can take longer than the silence limit. The time spent on
// the nodes that are back does not count against the others, or against the launchers on them.
void SilenceWatch::discount_handshake_time() {
  constexpr int64_t kLongestHandshake = 50 * kMillisecond;
  const int64_t spent_ns = std::min(now_ns_ - std::exchange(last_silence_check_ns_, now_ns_),
                                    std::exchange(recent_returns_, 0) * kLongestHandshake);
  if (spent_ns == 0) return;
  for (auto& [name, node] : nodes_.all()) {
    if (node.awaited) node.last_heard_ns += spent_ns;
  }
  for (const DeadlineId deadline : deadlines_.of_kind(DeadlineId::Kind::kLauncherReturn)) {
    const Node* origin = nodes_.find(jobs_.find(JobId(deadline.subject))->header.origin());
    if (origin != nullptr && origin->awaited)
      deadlines_.set(deadline, deadlines_.time_of(deadline) + spent_ns);
  }
}

}  // namespace rankd
