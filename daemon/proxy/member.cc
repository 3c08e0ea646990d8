#include "daemon/proxy/member.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <list>

#include "daemon/proxy/invitation.h"
#include "daemon/proxy/proxy_node.h"
#include "daemon/proxy/starter_processes.h"
#include "lib/base/os/tcp.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/host_survey.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/model/job/exit_status.h"
#include "rankd/wire/proxy.pb.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kMemberTick(100);
// Longer than the silence limit. It is counted in ticks, so time spent suspended does not count.
constexpr int64_t kMostSilentTicks = std::chrono::seconds(45) / kMemberTick;
constexpr milliseconds kReconnectDelay(200);
// A scheduler may be sending its signal to the ranks too, which the shepherd has seen by then.
constexpr milliseconds kCancelDelay(500);
// What a cancelled job gets beyond its grace period, to deliver its last output.
constexpr milliseconds kEndingLimit(4000);

class Member {
 public:
  Member(std::string name, Invitation invitation)
      : name_(std::move(name)),
        invitation_(std::move(invitation)),
        node_(loop_, {.send = [this](const wire::FromNode& message) { send_control(message); },
                      .reset_link = [this] { loop_.post([this] { lose_lead(); }); }}),
        ticker_(loop_, [this] { tick(); }),
        reconnect_timer_(loop_, [this] { connect(); }),
        cancel_timer_(loop_, [this] { cancel_jobs(); }),
        stopping_limit_(loop_, [this] { leave({}); }),
        input_ended_(loop_, [this] { leave({}); }) {}

  Result<> run(bool watches_input) {
    lead_ = RANKD_TRY(find_working_address(invitation_.addresses, invitation_.port));
    for (const int signal : {SIGHUP, SIGINT, SIGTERM})
      signals_.emplace_back(loop_, signal, [this] { stop(); });
    Fd listener = RANKD_TRY(listen_tcp());
    RANKD_TRY(node_.start({.name = name_,
                           .key = invitation_.key,
                           .lead = lead_,
                           .needs_gpus = invitation_.needs_gpus},
                          std::move(listener)));
    if (watches_input) input_.emplace(loop_, STDIN_FILENO, [this] { handle_input(); });
    connect();
    ticker_.repeat(kMemberTick);
    loop_.run();
    return result_;
  }

 private:
  void connect() {
    link_ = node_.dialer().call_node(lead_, kJoinMethod);
    link_->listen({.on_message = [this](std::string_view bytes) { handle_message(bytes); },
                   .on_close = [this](const std::string& /*why*/) { lose_lead(); }});
    wire::FromMember message;
    message.mutable_join()->set_host(name_);
    message.mutable_join()->set_delegated(invitation_.delegated);
    link_->send(message);
    if (is_stopping_) report_stopping();
    node_.runtime().link_opened();
  }

  void lose_lead() {
    link_.reset();
    node_.link_closed();
    if (has_cancelled_) node_.runtime().terminate_jobs();
    if (!is_leaving_) reconnect_timer_.start(kReconnectDelay);
  }

  void send_control(const wire::FromNode& control) {
    wire::FromMember message;
    message.set_control(control.SerializeAsString());
    if (link_) link_->send(message);
  }

  void handle_message(std::string_view bytes) {
    silent_ticks_ = 0;
    wire::ToMember message;
    if (!decode_message(message, bytes)) return;
    if (wire::ToNode control; message.has_control() && decode_message(control, message.control())) {
      if (!control.has_client_reply()) node_.receive(std::move(control));
    } else if (message.has_start()) {
      start(message.start());
    } else if (message.has_give_up()) {
      if (starters_) starters_->give_up(message.give_up());
    } else if (message.has_release()) {
      leave(message.release().empty() ? Result<>() : fail("{}", message.release()));
    }
  }

  void start(const wire::ToMember::Start& order) {
    if (!starters_) {
      Invitation passed_on = invitation_;
      passed_on.delegated = true;
      Environment environment = Environment::of_this_process();
      list_forwarded_variables(environment);
      starters_.emplace(loop_,
                        StarterProcesses::Settings{std::move(environment), passed_on.to_line()},
                        [this](const std::vector<std::string>& hosts, const std::string& how) {
                          report_exit(hosts.front(), how);
                        });
    }
    if (is_leaving_ ||
        !starters_->start({{order.host()}, {order.argv().begin(), order.argv().end()}})) {
      report_exit(order.host(), "its starter could not be run");
    }
  }

  void report_exit(const std::string& host, const std::string& how) {
    wire::FromMember message;
    message.mutable_starter_exit()->set_host(host);
    message.mutable_starter_exit()->set_how(how);
    if (link_) link_->send(message);
  }

  void report_stopping() {
    wire::FromMember message;
    message.set_stopping(true);
    if (link_) link_->send(message);
  }

  void handle_input() {
    std::array<char, 256> block;
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count > 0 || (count < 0 && errno == EAGAIN)) return;
    // libuv tells of a signal only after everything else in its turn, even of one that came first.
    input_.reset();
    input_ended_.start(milliseconds(1));
  }

  void tick() {
    if (is_stopping_ && node_.is_idle()) leave({});
    if (++silent_ticks_ > kMostSilentTicks) leave(fail("the first host has been silent for 45 s"));
  }

  // The ranks get their grace period, unless a scheduler kills them first. The signal may have
  // ended the starter too, so the end of stdin no longer counts.
  void stop() {
    if (is_leaving_ || std::exchange(is_stopping_, true)) return;
    input_.reset();
    input_ended_.stop();
    report_stopping();
    cancel_timer_.start(kCancelDelay);
  }

  void cancel_jobs() {
    has_cancelled_ = true;
    uint64_t longest_grace_ms = 0;
    for (const wire::Launch* launch : node_.runtime().launches()) {
      longest_grace_ms = std::max(longest_grace_ms, grace_ms(launch->spec().ending()));
      wire::FromNode message;
      wire::ClientRequest& asked = *message.mutable_client_request();
      asked.set_client(launch->job());
      *asked.mutable_user() = launch->owner();
      asked.mutable_request()->mutable_cancel_job()->set_job(launch->job());
      if (node_.is_registered()) send_control(message);
    }
    if (!node_.is_registered()) node_.runtime().terminate_jobs();
    stopping_limit_.start(milliseconds(longest_grace_ms) + kEndingLimit);
  }

  void leave(const Result<>& result) {
    if (std::exchange(is_leaving_, true)) return;
    result_ = result;
    input_.reset();
    reconnect_timer_.stop();
    // The lead must hear this before it hears of free cores, or it would place more work here.
    wire::FromMember farewell;
    farewell.set_leaving(is_stopping_ ? "it was told to stop" : "its starter's connection ended");
    if (link_) link_->send(farewell);
    const auto on_part_done = [this] {
      if (--parts_left_ == 0) loop_.stop();
    };
    parts_left_ = starters_ ? 2 : 1;
    // The lead has had the starters that got nowhere killed.
    if (starters_) starters_->end([](const std::string& /*host*/) { return true; }, on_part_done);
    node_.leave(farewell.leaving(), on_part_done);
  }

  std::string name_;
  Invitation invitation_;
  // "HOST:PORT".
  std::string lead_;
  Loop loop_;
  ProxyNode node_;
  std::unique_ptr<RpcStream> link_;
  std::optional<StarterProcesses> starters_;
  std::optional<FdWatch> input_;
  std::list<SignalWatch> signals_;
  int64_t silent_ticks_ = 0;
  bool is_stopping_ = false;
  bool has_cancelled_ = false;
  bool is_leaving_ = false;
  int parts_left_ = 0;
  Result<> result_;
  Timer ticker_;
  Timer reconnect_timer_;
  Timer cancel_timer_;
  Timer stopping_limit_;
  Timer input_ended_;
};

}  // namespace

Result<> run_member(const MemberOptions& options) {
  Invitation invitation = RANKD_TRY(Invitation::receive(options.settings_file));
  setenv(kStarterVariables, starter_variable_names(Environment::of_this_process()).c_str(), 1);
  return Member(options.name, std::move(invitation)).run(options.settings_file.empty());
}

}  // namespace rankd
