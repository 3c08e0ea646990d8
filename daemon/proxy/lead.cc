#include "daemon/proxy/lead.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "daemon/proxy/member.h"
#include "daemon/proxy/proxy_node.h"
#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/tcp.h"
#include "lib/base/os/unix_socket.h"
#include "lib/base/sets/host_list.h"
#include "lib/controller/embedded/embedded_controller.h"
#include "lib/launch/starter/slurm_cancel.h"
#include "lib/launch/tree/host_starter.h"
#include "lib/node/routing/local_server.h"

namespace rankd {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr Deployment kLeadProxy{.mode = Deployment::Mode::kJobDaemons};

// Writes one line to rankrun.
void tell(std::string_view kind, std::string text) {
  std::ranges::replace(text, '\n', ' ');
  write_all(STDOUT_FILENO, fmt::format("{}{}\n", kind, text));
}

class Lead {
 public:
  explicit Lead(const LeadOptions& options)
      : options_(options),
        controller_(loop_, {.send = std::bind_front(&Lead::to_node, this),
                            .drop = std::bind_front(&Lead::drop_link, this)}),
        node_(loop_,
              {.send = std::bind_front(&Lead::from_own_node, this),
               .reset = [this] { loop_.post([this] { link_own_node(); }); }},
              {.on_welcome = [this] { announce_if_ready(); }},
              std::bind_front(&HostStarter::accept, &members_)),
        members_(loop_, {.notice = std::bind_front(tell, kNoticeLine),
                         .on_done = std::bind_front(&Lead::handle_start, this),
                         .on_lost = std::bind_front(&EmbeddedController::lose_node, &controller_),
                         .on_new_key = std::bind_front(&Lead::admit_key, this),
                         .on_connected = std::bind_front(&Lead::open_link, this),
                         .on_control = std::bind_front(&Lead::from_member, this),
                         .on_disconnected = std::bind_front(&Lead::close_link, this)}),
        rankrun_(loop_, STDIN_FILENO, [this] {
          slurm_.await_own_turn();
          end();
        }) {}
  Lead(const Lead&) = delete;
  ~Lead() {
    if (folder_.lock) remove_tree(folder_.path);
  }

  bool run() {
    if (const Result<> begun = begin(); !begun) members_.abort(begun.error());
    loop_.run();
    return are_all_up_;
  }

 private:
  std::string socket_path() const { return folder_.path + "/rankd.sock"; }

  Result<> begin() {
    HostSurvey survey =
        RANKD_TRY(survey_hosts(RANKD_TRY(expand_host_list(options_.hosts)), options_.access));
    include_this_host_in_step(options_.rsh, survey);
    name_ = survey.local;
    folder_ = RANKD_TRY(TemporaryFolder::make());
    Fd listener = RANKD_TRY(listen_tcp(RANKD_TRY(PortRange::parse(options_.access.ports))));
    address_ = fmt::format("{}:{}", kLoopback, local_port(listener));
    wire::Invitation invitation = make_invitation(survey, local_port(listener));
    invitation.set_needs_gpus(options_.needs_gpus);
    invitation.set_needs_nics(options_.needs_nics);
    invitation.set_silence_limit_ms(options_.silence_limit_ms);
    // The starters are the slowest, so they go first.
    RANKD_TRY(members_.begin({.survey = survey,
                              .rsh = options_.rsh,
                              .access = options_.access,
                              .command = {sibling_program(kProxyProgram), kJoinCommand},
                              .invitation = invitation,
                              .verbose = options_.verbose}));

    RANKD_TRY(controller_.start(kLeadProxy, getppid(), options_.silence_limit_ms));
    RANKD_TRY(
        node_.start({kLeadProxy, name_, invitation, survey.local_is_listed}, std::move(listener)));
    RANKD_TRY(serve_clients());
    link_own_node();
    return {};
  }

  Result<> serve_clients() {
    Fd socket = RANKD_TRY(listen_unix(socket_path(), 0600));
    const auto to_controller = [this](uid_t /*user*/, const wire::FromNode& message) {
      if (message.has_client_gone()) slurm_.await_own_turn();
      from_own_node(message);
      return true;
    };
    clients_.emplace(
        loop_, std::move(socket), rules_of(kLeadProxy).personal,
        LocalServer::Callbacks{to_controller, std::bind_front(&NodeHost::route, &node_.host()),
                               [] { return Result<>(); }});
    node_.host().serve(*clients_);
    return {};
  }

  // Also replaces the link, which either end gives up if this process has been suspended for long.
  void link_own_node() {
    if (own_link_) {
      controller_.link_closed(*own_link_);
      node_.host().link_closed("this process was suspended");
      clients_->hold_new_callers();
    }
    own_link_ = LinkId(++last_link_.value);
    controller_.link_opened(
        *own_link_, {.name = name_, .host = kLoopback, .topology = node_.host().topology()});
    node_.host().link_opened(address_);
  }

  void from_own_node(wire::FromNode message) {
    if (own_link_) controller_.receive(*own_link_, std::move(message));
  }

  void admit_key(const std::string& identity, const std::string& secret) {
    node_.key().admit(identity, secret);
  }

  void open_link(const std::string& host, const std::string& address) {
    const LinkId link(++last_link_.value);
    link_of_host_[host] = link;
    host_of_link_[link] = host;
    controller_.link_opened(link, {.name = host, .host = address});
  }

  void close_link(const std::string& host) {
    const LinkId link = link_of_host_.extract(host).mapped();
    host_of_link_.erase(link);
    controller_.link_closed(link);
  }

  void drop_link(LinkId link) {
    if (own_link_ == link) loop_.post([this] { link_own_node(); });
    if (host_of_link_.contains(link)) members_.disconnect(std::string(host_of_link_.at(link)));
  }

  void from_member(const std::string& host, std::string_view bytes) {
    if (wire::FromNode message; decode_message(message, bytes))
      controller_.receive(link_of_host_.at(host), std::move(message));
  }

  void to_node(LinkId link, wire::ToNode message) {
    if (const auto member = host_of_link_.find(link); member != host_of_link_.end()) {
      to_member(member->second, message);
    } else if (own_link_ == link && message.has_refusal()) {
      handle_start(Failure(error_of(message.refusal())));
    } else if (own_link_ == link) {
      node_.receive(std::move(message));
    }
  }

  void to_member(const std::string& host, const wire::ToNode& message) {
    if (message.has_refusal()) {
      members_.reject(host, error_of(message.refusal()).message);
      return;
    }
    members_.send_control(host, message.SerializeAsString());
    if (message.has_welcome()) members_.handle_host_up(host);
  }

  void handle_start(const Result<>& result) {
    are_all_up_ = result.has_value();
    if (are_all_up_) {
      slurm_.disarm_srun();
      announce_if_ready();
    } else {
      tell(kFailedLine, result.error().message);
      loop_.post([this] { end(); });
    }
  }

  void announce_if_ready() {
    if (are_all_up_ && node_.host().is_registered() && !std::exchange(has_announced_, true))
      tell(kReadyLine, socket_path());
  }

  void end() {
    if (std::exchange(is_ending_, true)) return;
    rankrun_.wait_for(false, false);
    const auto on_part_done = [this] {
      if (--parts_left_ == 0) loop_.stop();
    };
    members_.end(on_part_done);
    node_.leave("rankrun has gone", on_part_done);
  }

  const LeadOptions& options_;
  // This host's name as a node, and the "HOST:PORT" at which this host reaches the lead.
  std::string name_;
  std::string address_;
  TemporaryFolder folder_;
  SlurmCancelGuard slurm_;
  Loop loop_;
  EmbeddedController controller_;
  ProxyNode node_;
  std::optional<LocalServer> clients_;
  LinkId last_link_;
  std::optional<LinkId> own_link_;
  // The members that are connected now.
  std::map<std::string, LinkId> link_of_host_;
  std::map<LinkId, std::string> host_of_link_;
  HostStarter members_;
  // Stdin, which becomes readable when rankrun has closed its end, or died.
  FdWatch rankrun_;
  bool are_all_up_ = false;
  bool has_announced_ = false;
  bool is_ending_ = false;
  // Of the two things that end() waits for: the starters, and this host's node.
  int parts_left_ = 2;
};

}  // namespace

bool run_lead(const LeadOptions& options) {
  // A scheduler may signal every process of the job. rankrun gets the same signal, and needs the
  // lead to stay while rankrun ends the job.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
  return Lead(options).run();
}

}  // namespace rankd
