#include "daemon/proxy/member.h"

#include <algorithm>
#include <cstdlib>

#include "daemon/proxy/proxy_node.h"
#include "lib/base/os/tcp.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/launch/tree/introduction.h"
#include "lib/launch/tree/lifeline.h"
#include "lib/model/job/exit_status.h"

namespace rankd {
namespace {

constexpr Deployment kMemberProxy{.mode = Deployment::Mode::kJobDaemons, .came_by_starter = true};

// Joins a ProxyNode to a Lifeline, whose connection to the lead is also the link to the controller.
class Member {
 public:
  explicit Member(const Lifeline::Settings& settings)
      : settings_(settings),
        node_(loop_, {.send = std::bind_front(&Member::to_controller, this),
                      .reset = [this] { loop_.post([this] { lifeline_.reconnect(); }); }}),
        lifeline_(loop_, settings,
                  {.is_idle = [this] { return node_.is_idle(); },
                   .cancel_jobs = [this] { return cancel_jobs(); },
                   .leave = std::bind_front(&ProxyNode::leave, &node_),
                   .on_connected = [this] { node_.host().link_opened(settings_.head); },
                   .on_control = std::bind_front(&Member::from_controller, this),
                   .on_disconnected = [this] { lose_controller(); }}) {}

  Result<> run(Fd listener) {
    RANKD_TRY(
        node_.start({kMemberProxy, settings_.name, settings_.invitation}, std::move(listener)));
    return lifeline_.hold(node_.dialer());
  }

 private:
  void to_controller(const wire::FromNode& message) {
    lifeline_.send_control(message.SerializeAsString());
  }

  void from_controller(std::string_view bytes) {
    if (wire::ToNode message; decode_message(message, bytes)) node_.receive(std::move(message));
  }

  void lose_controller() {
    node_.host().link_closed("the connection to the first host has closed");
    // The controller may have gone before it acted on the cancellation.
    if (has_cancelled_) node_.host().runtime().terminate_jobs();
  }

  // Asks the controller to cancel each job, or sends the ranks SIGTERM if there is no controller.
  std::chrono::milliseconds cancel_jobs() {
    has_cancelled_ = true;
    NodeHost& host = node_.host();
    uint64_t longest_grace_ms = 0;
    for (const wire::Launch* launch : host.runtime().launches()) {
      longest_grace_ms = std::max(longest_grace_ms, grace_ms(launch->spec().ending()));
      wire::FromNode message;
      wire::ClientRequest& asked = *message.mutable_client_request();
      asked.set_client(launch->job());
      *asked.mutable_user() = launch->owner();
      asked.mutable_request()->mutable_cancel_job()->set_job(launch->job());
      if (host.is_registered()) to_controller(message);
    }
    if (!host.is_registered()) host.runtime().terminate_jobs();
    return std::chrono::milliseconds(longest_grace_ms);
  }

  const Lifeline::Settings& settings_;
  Loop loop_;
  ProxyNode node_;
  Lifeline lifeline_;
  bool has_cancelled_ = false;
};

}  // namespace

Result<> run_member(const MemberOptions& options) {
  Lifeline::Settings settings{.name = options.name, .invitation_file = options.invitation_file};
  settings.invitation = RANKD_TRY(receive_invitation({options.invitation_file, take_head_card()}));
  settings.silence_limit = head_silence_limit(settings.invitation);
  setenv(kStarterVariables, starter_variable_names(Environment::of_this_process()).c_str(), 1);
  settings.found_on = find_unexpected_machine(options.name, settings.invitation);
  settings.head = RANKD_TRY(find_head(settings.invitation));
  Fd listener = RANKD_TRY(listen_tcp(RANKD_TRY(PortRange::parse(settings.invitation.ports()))));
  settings.port = local_port(listener);
  return Member(settings).run(std::move(listener));
}

}  // namespace rankd
