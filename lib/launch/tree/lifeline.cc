#include "lib/launch/tree/lifeline.h"

#include <poll.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/process.h"
#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/host_survey.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/invitation.h"
#include "lib/model/formats/scheduler.h"
#include "lib/net/psk/tls_connection.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr const char* kStarterEnded = "its starter's connection ended";
constexpr milliseconds kLifelineTick(500);
constexpr milliseconds kIdlePoll(100);
// A scheduler may be sending its signal to the ranks too. By this time the shepherd has seen that,
// and will not send the ranks a second one.
constexpr milliseconds kCancelDelay(500);
// What a cancelled job gets beyond its grace period, to deliver its last output.
constexpr milliseconds kEndingLimit(4000);
// How long the host's name may take to resolve. A remote shell's aliases are common, and must not
// wait for a name server that is down.
constexpr milliseconds kExactNameLimit(5000);
constexpr milliseconds kAliasLimit(100);

}  // namespace

void prepare_to_start_hosts() {
  raise_open_file_limit();
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  // Slurm sends a job's signals to every step. These are for ranks, and rankrun passes them on.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
}

std::string default_member_name() {
  return std::string(Environment::of_this_process().get("SLURMD_NODENAME").value_or(host_name()));
}

std::string find_unexpected_machine(const std::string& name, const wire::Invitation& invitation) {
  const bool is_elsewhere =
      !is_same_host(name, host_name()) && name != default_member_name() &&
      names_another_machine(name, invitation.exact_names() ? kExactNameLimit : kAliasLimit);
  return is_elsewhere ? host_name() : "";
}

Lifeline::Lifeline(Loop& loop, Settings settings, Callbacks callbacks)
    : loop_(loop),
      settings_(std::move(settings)),
      callbacks_(std::move(callbacks)),
      starters_(loop, starter_settings()),
      ticker_(loop, [this] { tick(); }),
      reconnect_timer_(loop, [this] { connect(); }),
      cancel_timer_(loop, [this] { cancel_jobs(); }),
      idle_poll_(loop,
                 [this] {
                   if (callbacks_.is_idle()) leave({});
                 }),
      leave_timer_(loop, [this] { leave({}); }) {
  for (const int signal : {SIGHUP, SIGINT, SIGTERM})
    signals_.emplace_back(loop_, signal, [this] { begin_stopping(); });
}

StarterProcesses::Settings Lifeline::starter_settings() {
  wire::Invitation passed_on = settings_.invitation;
  passed_on.set_delegated(true);
  StarterProcesses::Settings starters{.input = encode_invitation(passed_on)};
  starters.on_exit = [this](const std::vector<std::string>& hosts, const std::string& how) {
    report_starter_exit(hosts.front(), how);
  };
  starters.on_member_key = [this](const std::string& key) {
    wire::ToHead message;
    message.set_starter_key(to_valid_utf8(key));
    send(message);
  };
  if (!passed_on.lasting()) return starters;
  starters.on_output = [this](const std::string& host, std::string_view text) {
    wire::ToHead message;
    message.mutable_starter_output()->set_host(host);
    message.mutable_starter_output()->set_text(std::string(text));
    send(message);
  };
  return starters;
}

Result<> Lifeline::hold(Dialer& dialer) {
  dialer_ = &dialer;
  connect();
  ticker_.repeat(kLifelineTick);
  loop_.run();
  return result_;
}

void Lifeline::connect() {
  link_ = dialer_->call_node(settings_.head, kJoinMethod);
  link_->listen({.on_message = [this](std::string_view bytes) { handle_message(bytes); },
                 .on_close = std::bind_front(&Lifeline::handle_close, this)});
  wire::ToHead message;
  message.mutable_join()->set_host(settings_.name);
  message.mutable_join()->set_delegated(settings_.invitation.delegated());
  message.mutable_join()->set_port(settings_.port);
  message.mutable_join()->set_found_on(settings_.found_on);
  send(message);
  report_state();
  if (callbacks_.on_connected) callbacks_.on_connected();
}

void Lifeline::handle_close(const std::string& why) {
  const bool is_refused = why == kConnectionRefused;
  // The head of another job may have taken the port.
  const bool has_other_key = why == kHandshakeFailed;
  reconnect();
  if (is_refused) leave_unless_signalled("the first host's daemon has gone");
  if (has_other_key && !is_stopping_)
    leave(fail("the daemon at {} has another key", settings_.head));
}

void Lifeline::reconnect() {
  link_.reset();
  is_admitted_ = false;
  if (callbacks_.on_disconnected) callbacks_.on_disconnected();
  if (is_leaving_) return;
  if (has_lost_starter()) leave_unless_signalled(kStarterEnded);
  reconnect_timer_.start(reconnect_pauses_.next());
}

void Lifeline::send(const wire::ToHead& message) {
  if (link_) link_->send(message);
}

void Lifeline::send_control(std::string bytes) {
  wire::ToHead message;
  message.set_control(std::move(bytes));
  send(message);
}

void Lifeline::report_up() {
  is_up_ = true;
  report_state();
}

// The head may have missed these on an earlier connection, and a repeat changes nothing.
void Lifeline::report_state() {
  wire::ToHead message;
  if (is_up_) {
    message.set_up(true);
    send(message);
  }
  if (is_stopping_) {
    message.set_stopping(true);
    send(message);
  }
}

void Lifeline::handle_message(std::string_view bytes) {
  silence_ = {};
  reconnect_pauses_.reset();
  wire::FromHead message;
  if (!decode_message(message, bytes)) return;
  if (message.has_control()) {
    if (callbacks_.on_control) callbacks_.on_control(message.control());
  } else if (message.has_admitted()) {
    is_admitted_ = true;
  } else if (message.has_start()) {
    run_delegated(message.start());
  } else if (message.has_give_up()) {
    starters_.give_up(message.give_up());
  } else if (message.has_release()) {
    leave(message.release().empty() ? Result<>() : fail("{}", message.release()));
  }
}

void Lifeline::run_delegated(const wire::FromHead::Start& order) {
  Environment environment = Environment::of_this_process();
  list_forwarded_variables(environment);
  const StarterCommand command{{order.host()}, {order.argv().begin(), order.argv().end()}};
  if (is_leaving_ || !starters_.start(command, environment))
    report_starter_exit(order.host(), "its starter could not be run");
}

void Lifeline::report_starter_exit(const std::string& host, const std::string& how) {
  wire::ToHead message;
  message.mutable_starter_exit()->set_host(host);
  message.mutable_starter_exit()->set_text(how);
  send(message);
}

// A starter that needs an invitation's file may connect the output to anything.
bool Lifeline::has_lost_starter() const {
  // With no event to wait for, poll() reports only errors, such as a pipe that has no reader.
  pollfd output{.fd = settings_.output};
  return settings_.invitation_file.empty() && poll(&output, 1, 0) > 0;
}

// A signal may have come first. libuv reports it only at the end of the loop's turn.
void Lifeline::leave_unless_signalled(const char* why) {
  if (is_stopping_ || is_leaving_) return;
  // After scancel, the head can be killed with the batch script before Slurm's SIGTERM gets here.
  if (is_in_slurm_step(Environment::of_this_process())) return begin_stopping();
  reason_ = why;
  leave_timer_.start(milliseconds(1));
}

void Lifeline::tick() {
  if (!is_admitted_) silence_ += kLifelineTick;
  const std::string& file = settings_.invitation_file;
  const bool watches_file = settings_.invitation.lasting() && !file.empty() && !is_stopping_;
  if (silence_ > settings_.silence_limit) {
    leave(fail("the first host has been silent for {} s", settings_.silence_limit.count() / 1000));
  } else if (watches_file && access(file.c_str(), F_OK) != 0 && errno == ENOENT) {
    leave({});
  } else if (has_lost_starter() && !(settings_.invitation.delegated() && link_)) {
    leave_unless_signalled(kStarterEnded);
  }
}

// The ranks get their grace period, unless a scheduler kills them first. The signal may have ended
// the starter too, so the starter's end no longer counts.
void Lifeline::begin_stopping() {
  if (is_leaving_ || std::exchange(is_stopping_, true)) return;
  reason_ = "it was told to stop";
  leave_timer_.stop();
  report_state();
  cancel_timer_.start(kCancelDelay);
  idle_poll_.repeat(kIdlePoll);
}

void Lifeline::cancel_jobs() { leave_timer_.start(callbacks_.cancel_jobs() + kEndingLimit); }

void Lifeline::leave(const Result<>& result) {
  if (std::exchange(is_leaving_, true)) return;
  result_ = result;
  for (Timer* timer : {&ticker_, &reconnect_timer_, &cancel_timer_, &idle_poll_}) timer->stop();
  // The head must hear this before it hears of free cores, or more work would be placed here.
  wire::ToHead farewell;
  farewell.set_leaving(result ? reason_ : result.error().message);
  send(farewell);
  const auto on_part_done = [this] {
    if (--parts_left_ == 0) loop_.stop();
  };
  // The head has already given up the starters whose members never called.
  starters_.end([](const std::string& /*host*/) { return true; }, on_part_done);
  callbacks_.leave(farewell.leaving(), on_part_done);
}

}  // namespace rankd
