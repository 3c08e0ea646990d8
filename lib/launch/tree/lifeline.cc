#include "lib/launch/tree/lifeline.h"

#include <array>
#include <csignal>

#include "lib/base/loop/frame.h"
#include "lib/base/os/process.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/invitation.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLifelineTick(500);
constexpr milliseconds kIdlePoll(100);
// A scheduler may be sending its signal to the ranks too. By this time the shepherd has seen that,
// and will not send the ranks a second one.
constexpr milliseconds kCancelDelay(500);
// What a cancelled job gets beyond its grace period, to deliver its last output.
constexpr milliseconds kEndingLimit(4000);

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
  if (settings_.invitation_file.empty())
    input_.emplace(loop_, settings_.input, [this] { handle_input(); });
  connect();
  ticker_.repeat(kLifelineTick);
  loop_.run();
  return result_;
}

void Lifeline::connect() {
  link_ = dialer_->call_node(settings_.head, kJoinMethod);
  link_->listen({.on_message = [this](std::string_view bytes) { handle_message(bytes); },
                 .on_close = [this](const std::string& /*why*/) { reconnect(); }});
  wire::ToHead message;
  message.mutable_join()->set_host(settings_.name);
  message.mutable_join()->set_delegated(settings_.invitation.delegated());
  message.mutable_join()->set_port(settings_.port);
  send(message);
  report_state();
  if (callbacks_.on_connected) callbacks_.on_connected();
}

void Lifeline::reconnect() {
  link_.reset();
  is_admitted_ = false;
  if (callbacks_.on_disconnected) callbacks_.on_disconnected();
  if (is_leaving_) return;
  if (has_outlived_starter_ && !is_stopping_) return leave_timer_.start(milliseconds(1));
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

void Lifeline::handle_input() {
  std::array<char, 256> block;
  const ssize_t count = read(settings_.input, block.data(), block.size());
  if (count > 0 || (count < 0 && errno == EAGAIN)) return;
  input_.reset();
  has_outlived_starter_ = settings_.invitation.delegated() && link_;
  if (has_outlived_starter_) return;
  // A signal may have come first. libuv reports it only at the end of the loop's turn.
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
  }
}

// The ranks get their grace period, unless a scheduler kills them first. The signal may have ended
// the starter too, so the end of stdin no longer counts.
void Lifeline::begin_stopping() {
  if (is_leaving_ || std::exchange(is_stopping_, true)) return;
  input_.reset();
  leave_timer_.stop();
  report_state();
  cancel_timer_.start(kCancelDelay);
  idle_poll_.repeat(kIdlePoll);
}

void Lifeline::cancel_jobs() { leave_timer_.start(callbacks_.cancel_jobs() + kEndingLimit); }

void Lifeline::leave(const Result<>& result) {
  if (std::exchange(is_leaving_, true)) return;
  result_ = result;
  input_.reset();
  for (Timer* timer : {&ticker_, &reconnect_timer_, &cancel_timer_, &idle_poll_}) timer->stop();
  // The head must hear this before it hears of free cores, or more work would be placed here.
  wire::ToHead farewell;
  const char* reason = is_stopping_ ? "it was told to stop" : "its starter's connection ended";
  farewell.set_leaving(result ? reason : result.error().message);
  send(farewell);
  const auto on_part_done = [this] {
    if (--parts_left_ == 0) loop_.stop();
  };
  // The head has already given up the starters whose members never called.
  starters_.end([](const std::string& /*host*/) { return true; }, on_part_done);
  callbacks_.leave(farewell.leaving(), on_part_done);
}

}  // namespace rankd
