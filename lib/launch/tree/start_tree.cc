#include "lib/launch/tree/start_tree.h"

#include <algorithm>

#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/start_report.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// The tree has stalled if no host comes up for this long, or for half of a shorter timeout.
constexpr std::chrono::milliseconds kStallLimit(5000);

}  // namespace

StartTree::StartTree(Loop& loop, Callbacks callbacks)
    : loop_(loop),
      callbacks_(std::move(callbacks)),
      notice_timer_(
          loop,
          [this] {
            const std::vector<std::string> absent = absent_hosts();
            callbacks_.notice(still_waiting_for(absent, processes_->words_from(absent.front())));
          }),
      stall_timer_(loop,
                   [this] {
                     for (size_t start = 0; start < starts_.size(); ++start) reclaim(start);
                   }),
      limit_timer_(loop, [this] {
        const std::vector<std::string> absent = absent_hosts();
        finish(no_answer_from(absent, settings_.timeout, processes_->words_from(absent.front())));
      }) {}

Result<> StartTree::begin(Settings settings) {
  settings_ = std::move(settings);
  const auto on_exit = [this](const std::vector<std::string>& hosts, const std::string& how) {
    finish(cannot_start_on(hosts, how));
    for (const std::string& host : hosts) callbacks_.on_starter_exit(host, how);
  };
  processes_.emplace(loop_, StarterProcesses::Settings{settings_.input, callbacks_.on_output,
                                                       callbacks_.on_member_key, on_exit});
  for (StarterCommand& command : std::exchange(settings_.commands, {})) add(std::move(command));
  for (Start& start : std::span(starts_).first(std::min(settings_.fanout, starts_.size())))
    RANKD_TRY(run_here(start, settings_.environment));
  if (settings_.local_command)
    RANKD_TRY(run_here(add(*settings_.local_command), Environment::of_this_process()));
  notice_timer_.start(kStartNoticeDelay);
  await_next();
  return {};
}

StartTree::Start& StartTree::add(StarterCommand command) {
  for (const std::string& host : command.hosts) hosts_[host] = {.start = starts_.size()};
  absent_count_ = hosts_.size();
  return starts_.emplace_back(std::move(command));
}

std::pair<size_t, size_t> StartTree::starts_below(const std::string& member) const {
  const size_t first = (hosts_.at(member).start + 1) * settings_.fanout;
  return {first, std::min(first + settings_.fanout, starts_.size())};
}

std::vector<std::string> StartTree::hosts_started_by(const std::string& member) const {
  std::vector<std::string> below;
  for (auto [at, end] = starts_below(member); at < end; ++at) {
    const std::string& host = starts_[at].command.hosts.front();
    if (starts_[at].state == State::kDelegated && hosts_.at(host).has_called) below.push_back(host);
  }
  return below;
}

bool StartTree::has_host_like(const std::string& name) const {
  return std::ranges::any_of(hosts_,
                             [&](const auto& host) { return is_same_host(host.first, name); });
}

Result<> StartTree::run_here(Start& start, const Environment& environment) {
  start.state = State::kOwn;
  if (settings_.verbose) callbacks_.notice("running " + quote_words(start.command.argv));
  return processes_->start(start.command, environment);
}

void StartTree::delegate_to(const std::string& member) {
  for (auto [at, end] = starts_below(member); at < end; ++at) {
    Start& start = starts_[at];
    if (start.state != State::kWaiting) continue;
    start.state = State::kDelegated;
    if (settings_.verbose)
      callbacks_.notice(fmt::format("running {} on {}", quote_words(start.command.argv), member));
    wire::FromHead message;
    message.mutable_start()->set_host(start.command.hosts.front());
    for (const std::string& word : start.command.argv) message.mutable_start()->add_argv(word);
    callbacks_.send(member, message);
  }
}

// Takes a delegated start back from the member that runs it, unless its host has called.
void StartTree::withdraw(size_t start) {
  const std::string& host = starts_[start].command.hosts.front();
  if (starts_[start].state != State::kDelegated || hosts_.at(host).has_called) return;
  starts_[start].state = State::kWaiting;
  wire::FromHead message;
  message.set_give_up(host);
  callbacks_.send(starts_[start / settings_.fanout - 1].command.hosts.front(), message);
}

// Runs a start on the head, if the start is still waiting or can be withdrawn.
void StartTree::reclaim(size_t start) {
  withdraw(start);
  if (is_over_ || starts_[start].state != State::kWaiting) return;
  if (const Result<> started = run_here(starts_[start], settings_.environment); !started)
    finish(started);
}

Result<> StartTree::admit(const wire::ToHead::Join& member) {
  const auto host = hosts_.find(member.host());
  if (host == hosts_.end()) return fail("no daemon is wanted on a host of this name");
  if (starts_[host->second.start].state != (member.delegated() ? State::kDelegated : State::kOwn))
    return fail("this start has been given up");
  host->second.has_called = true;
  return {};
}

void StartTree::handle_host_up(const std::string& host) {
  if (is_over_ || std::exchange(hosts_.at(host).is_up, true)) return;
  --absent_count_;
  delegate_to(host);
  await_next();
}

void StartTree::handle_delegated_exit(const std::string& host, const std::string& how) {
  const auto found = hosts_.find(host);
  // The head may have taken this start back, and had the starter killed.
  if (found == hosts_.end() || starts_[found->second.start].state != State::kDelegated) return;
  if (found->second.has_called) {
    callbacks_.on_starter_exit(host, how);
  } else {
    reclaim(found->second.start);
  }
}

// The hosts that are not up, except those whose starter has not been run yet.
std::vector<std::string> StartTree::absent_hosts() const {
  std::vector<std::string> absent;
  for (const Start& start : starts_) {
    if (start.state == State::kWaiting) continue;
    std::ranges::copy_if(start.command.hosts, std::back_inserter(absent),
                         [this](const std::string& host) { return !hosts_.at(host).is_up; });
  }
  return absent;
}

void StartTree::await_next() {
  if (absent_count_ == 0) {
    finish({});
    return;
  }
  stall_timer_.start(std::min(kStallLimit, std::chrono::milliseconds(settings_.timeout) / 2));
  limit_timer_.start(settings_.timeout);
}

void StartTree::finish(const Result<>& result) {
  if (std::exchange(is_over_, true)) return;
  for (Timer* timer : {&notice_timer_, &stall_timer_, &limit_timer_}) timer->stop();
  for (size_t start = 0; start < starts_.size(); ++start) withdraw(start);
  callbacks_.on_done(result);
}

void StartTree::end(Task on_ended) {
  if (processes_) {
    processes_->end([this](const std::string& host) { return hosts_.at(host).is_up; },
                    std::move(on_ended));
  } else {
    on_ended();
  }
}

}  // namespace rankd
