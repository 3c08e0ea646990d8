#include "daemon/proxy/host_starts.h"

#include <unistd.h>

#include <algorithm>

#include "daemon/proxy/member.h"
#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// The tree has stalled if no host joins for this long, or for half of a shorter timeout.
constexpr std::chrono::milliseconds kStallLimit(5000);

Result<size_t> start_fanout() {
  const std::string text(Environment::of_this_process().get(kStartFanoutVariable).value_or(""));
  if (text.empty()) return kDefaultStartFanout;
  const uint32_t fanout = parse_number<uint32_t>(text).value_or(0);
  if (fanout == 0)
    return fail("{} is \"{:.40}\", and must be a number above 0", kStartFanoutVariable, text);
  return fanout;
}

}  // namespace

HostStarts::HostStarts(Loop& loop, bool verbose, Callbacks callbacks)
    : loop_(loop),
      verbose_(verbose),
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
        finish(no_answer_from(absent, timeout_, processes_->words_from(absent.front())));
      }) {}

HostStarts::~HostStarts() { unlink(shared_file_.c_str()); }

Result<> HostStarts::begin(const HostSurvey& survey, const Argv& rsh, const Invitation& invitation,
                           const std::string& folder) {
  timeout_ = RANKD_TRY(start_timeout());
  fanout_ = RANKD_TRY(start_fanout());
  const std::unique_ptr<Starter> starter = Starter::choose(rsh, Environment::of_this_process());
  Argv member{sibling_program(kProxyProgram), kJoinCommand};
  if (!starter->passes_input() && !survey.remote.empty()) {
    shared_file_ = RANKD_TRY(choose_shared_file());
    RANKD_TRY(replace_file(shared_file_, invitation.to_line()));
    member.insert(member.end(), {kSettingsOption, shared_file_});
  }
  for (StarterCommand& command :
       RANKD_TRY(starter->commands({survey.remote, survey.logins, member}))) {
    for (const std::string& host : command.hosts) hosts_[host] = {.start = starts_.size()};
    starts_.push_back({std::move(command)});
  }
  absent_count_ = hosts_.size();
  fanout_ = starter->can_form_tree() ? std::min(fanout_, starts_.size()) : starts_.size();

  Environment environment = starter->environment();
  list_forwarded_variables(environment);
  processes_.emplace(
      loop_, StarterProcesses::Settings{std::move(environment), invitation.to_line(), folder},
      [this](const std::vector<std::string>& hosts, const std::string& how) {
        finish(cannot_start_on(hosts, how));
        for (const std::string& host : hosts) callbacks_.on_starter_exit(host, how);
      });
  for (Start& start : std::span(starts_).first(fanout_)) RANKD_TRY(run_here(start));
  notice_timer_.start(kStartNoticeDelay);
  await_next();
  return {};
}

Result<> HostStarts::run_here(Start& start) {
  start.state = State::kOwn;
  if (verbose_) callbacks_.notice("running " + quote_words(start.command.argv));
  return processes_->start(start.command);
}

void HostStarts::delegate_to(const std::string& member) {
  const size_t first = (hosts_.at(member).start + 1) * fanout_;
  for (size_t at = first; at < std::min(first + fanout_, starts_.size()); ++at) {
    Start& start = starts_[at];
    if (start.state != State::kWaiting) continue;
    start.state = State::kDelegated;
    if (verbose_)
      callbacks_.notice(fmt::format("running {} on {}", quote_words(start.command.argv), member));
    wire::ToMember message;
    message.mutable_start()->set_host(start.command.hosts.front());
    for (const std::string& word : start.command.argv) message.mutable_start()->add_argv(word);
    callbacks_.send(member, message);
  }
}

void HostStarts::withdraw(size_t start) {
  const std::string& host = starts_[start].command.hosts.front();
  if (starts_[start].state != State::kDelegated || hosts_.at(host).has_called) return;
  starts_[start].state = State::kWaiting;
  wire::ToMember message;
  message.set_give_up(host);
  callbacks_.send(starts_[start / fanout_ - 1].command.hosts.front(), message);
}

void HostStarts::reclaim(size_t start) {
  withdraw(start);
  if (is_over_ || starts_[start].state != State::kWaiting) return;
  if (const Result<> started = run_here(starts_[start]); !started) finish(started);
}

Result<> HostStarts::admit(const wire::FromMember::Join& member) {
  const auto host = hosts_.find(member.host());
  if (host == hosts_.end()) return fail("the job has no host of this name");
  if (starts_[host->second.start].state != (member.delegated() ? State::kDelegated : State::kOwn))
    return fail("this start has been given up");
  host->second.has_called = true;
  return {};
}

void HostStarts::handle_host_joined(const std::string& host) {
  if (is_over_ || std::exchange(hosts_.at(host).has_joined, true)) return;
  --absent_count_;
  delegate_to(host);
  await_next();
}

void HostStarts::handle_delegated_exit(const wire::FromMember::StarterExit& exit) {
  const auto found = hosts_.find(exit.host());
  // The lead may have taken this start back, and had the starter killed.
  if (found == hosts_.end() || starts_[found->second.start].state != State::kDelegated) return;
  if (found->second.has_called) {
    callbacks_.on_starter_exit(exit.host(), exit.how());
  } else {
    reclaim(found->second.start);
  }
}

// Those whose starter has yet to be run are not to blame.
std::vector<std::string> HostStarts::absent_hosts() const {
  std::vector<std::string> absent;
  for (const Start& start : starts_) {
    if (start.state == State::kWaiting) continue;
    std::ranges::copy_if(start.command.hosts, std::back_inserter(absent),
                         [this](const std::string& host) { return !hosts_.at(host).has_joined; });
  }
  return absent;
}

void HostStarts::await_next() {
  if (absent_count_ == 0) {
    finish({});
    return;
  }
  stall_timer_.start(std::min(kStallLimit, std::chrono::milliseconds(timeout_) / 2));
  limit_timer_.start(timeout_);
}

void HostStarts::finish(const Result<>& result) {
  if (std::exchange(is_over_, true)) return;
  for (Timer* timer : {&notice_timer_, &stall_timer_, &limit_timer_}) timer->stop();
  unlink(std::exchange(shared_file_, {}).c_str());
  for (size_t start = 0; start < starts_.size(); ++start) withdraw(start);
  callbacks_.on_done(result);
}

void HostStarts::end(Task on_ended) {
  if (processes_) {
    processes_->end([this](const std::string& host) { return hosts_.at(host).has_joined; },
                    std::move(on_ended));
  } else {
    on_ended();
  }
}

}  // namespace rankd
