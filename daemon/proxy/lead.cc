#include "daemon/proxy/lead.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "daemon/proxy/host_starts.h"
#include "daemon/proxy/loss_watch.h"
#include "daemon/proxy/proxy_node.h"
#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/tcp.h"
#include "lib/base/os/unix_socket.h"
#include "lib/base/sets/host_list.h"
#include "lib/controller/embedded/embedded_controller.h"
#include "lib/launch/starter/start_report.h"
#include "lib/node/routing/local_server.h"

namespace rankd {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr size_t kKeyBytes = 32;

void tell(std::string_view kind, std::string text) {
  std::ranges::replace(text, '\n', ' ');
  write_all(STDOUT_FILENO, fmt::format("{}{}\n", kind, text));
}

class Lead {
 public:
  explicit Lead(const LeadOptions& options)
      : options_(options),
        controller_(loop_, {.send = std::bind_front(&Lead::to_node, this),
                            .drop = [this](LinkId link) { forget(link); }}),
        node_(loop_, {.send = [this](wire::FromNode message) { from_own_node(std::move(message)); },
                      .reset_link = [this] { loop_.post([this] { link_own_node(); }); },
                      .to_launcher =
                          [this](JobId job, std::string_view secret, PacketView packet) {
                            clients_->deliver(job, secret, std::move(packet));
                          },
                      .on_member = std::bind_front(&Lead::accept, this)}),
        starts_(loop_, options.verbose,
                {.send = [this](const std::string& host,
                                const wire::ToMember& message) { to_host(host, message); },
                 .notice = std::bind_front(tell, kNoticeLine),
                 .on_done = [this](const Result<>& result) { handle_start(result); },
                 .on_starter_exit =
                     [this](const std::string& host, const std::string& how) {
                       losses_.starter_exited(host, how);
                     }}),
        losses_(loop_, std::bind_front(&Lead::lose_host, this)),
        rankrun_(loop_, STDIN_FILENO, [this] {
          starts_.finish(fail("the launch was interrupted"));
          end();
        }) {}
  Lead(const Lead&) = delete;
  ~Lead() {
    if (folder_.lock) remove_tree(folder_.path);
  }

  bool run() {
    if (const Result<> begun = begin(); !begun) starts_.finish(begun);
    loop_.run();
    return have_all_joined_;
  }

 private:
  struct Link {
    std::unique_ptr<RpcStream> stream;
    // Where it calls from.
    std::string address;
    // Empty until it has been admitted.
    std::string host;
  };

  std::string socket_path() const { return folder_.path + "/rankd.sock"; }

  Result<> begin() {
    HostSurvey survey = RANKD_TRY(survey_hosts(RANKD_TRY(expand_host_list(options_.hosts))));
    include_this_host_in_step(options_.rsh, survey);
    name_ = survey.local;
    folder_ = RANKD_TRY(TemporaryFolder::make());
    Fd listener = RANKD_TRY(listen_tcp());
    const Invitation invitation{.key = random_hex(kKeyBytes),
                                .addresses = survey.addresses,
                                .port = local_port(listener),
                                .needs_gpus = options_.needs_gpus};
    // The starters are the slowest, so they go first.
    RANKD_TRY(starts_.begin(survey, options_.rsh, invitation, folder_.path));

    RANKD_TRY(controller_.start(getppid(), ControllerSettings().silence_limit_ns));
    Fd socket = RANKD_TRY(listen_unix(socket_path(), 0600));
    clients_.emplace(loop_, std::move(socket), true,
                     LocalServer::Callbacks{[this](uid_t /*user*/, const wire::FromNode& message) {
                                              from_own_node(message);
                                              return true;
                                            },
                                            std::bind_front(&ProxyNode::route, &node_),
                                            [] { return Result<>(); }});
    RANKD_TRY(node_.start({.name = name_,
                           .key = invitation.key,
                           .lead = fmt::format("{}:{}", kLoopback, invitation.port),
                           .is_lead = true,
                           .offers_cores = survey.local_is_listed,
                           .needs_gpus = options_.needs_gpus},
                          std::move(listener)));
    link_own_node();
    return {};
  }

  // The node gives its link up if this process has been suspended for long.
  void link_own_node() {
    if (own_link_) {
      controller_.link_closed(*own_link_);
      node_.link_closed();
      clients_->controller_lost("this process was suspended");
      clients_->hold_new_callers();
    }
    own_link_ = LinkId(++last_link_.value);
    controller_.link_opened(*own_link_,
                            {.name = name_, .host = kLoopback, .topology = node_.topology()});
    node_.runtime().link_opened();
  }

  void from_own_node(wire::FromNode message) {
    if (own_link_) controller_.receive(*own_link_, std::move(message));
  }

  void to_own_node(wire::ToNode message) {
    if (message.has_client_reply()) {
      clients_->handle_reply(std::move(*message.mutable_client_reply()));
    } else if (message.has_refusal()) {
      handle_start(Failure(error_of(message.refusal())));
    } else {
      const bool is_welcome = message.has_welcome();
      if (is_welcome) clients_->controller_found();
      node_.receive(std::move(message));
      if (is_welcome) announce_if_ready();
    }
  }

  void accept(const std::string& address, std::unique_ptr<RpcStream> stream) {
    const LinkId id(++last_link_.value);
    stream->listen({.on_message = [this, id](std::string_view bytes) { from_member(id, bytes); },
                    .on_close =
                        [this, id](const std::string& /*why*/) {
                          forget(id);
                          controller_.link_closed(id);
                        }});
    links_[id] = {std::move(stream), address};
  }

  void forget(LinkId id) {
    if (own_link_ == id) loop_.post([this] { link_own_node(); });
    const auto entry = links_.extract(id);
    if (!entry) return;
    const std::string& host = entry.mapped().host;
    if (!host.empty() && link_of_host_[host] == id) losses_.link_closed(host);
  }

  void lose_host(const std::string& host, const std::string& why) {
    if (is_ending_) return;
    starts_.finish(cannot_start_on({&host, 1}, why));
    wire::ToMember message;
    message.set_release(why);
    to_host(host, message);
    controller_.lose_node(host, why);
  }

  void from_member(LinkId id, std::string_view bytes) {
    Link& link = links_.at(id);
    wire::FromMember message;
    if (!decode_message(message, bytes)) return;
    if (message.has_join()) {
      greet(id, link, message.join());
    } else if (link.host.empty()) {
      return;
    } else if (message.has_starter_exit()) {
      starts_.handle_delegated_exit(message.starter_exit());
    } else if (message.has_stopping()) {
      losses_.member_stops(link.host);
    } else if (message.has_leaving()) {
      losses_.member_leaves(link.host, message.leaving());
    } else if (wire::FromNode control; decode_message(control, message.control())) {
      controller_.receive(id, std::move(control));
    }
  }

  void greet(LinkId id, Link& link, const wire::FromMember::Join& member) {
    const Result<> wanted = losses_.is_lost(member.host()) ? fail("this host has been given up")
                                                           : starts_.admit(member);
    if (is_ending_ || !wanted) {
      release(link, is_ending_ ? "" : wanted.error().message);
      return;
    }
    link.host = member.host();
    link_of_host_[link.host] = id;
    controller_.link_opened(id, {.name = link.host, .host = link.address});
  }

  static void release(const Link& link, const std::string& why) {
    wire::ToMember message;
    message.set_release(why);
    link.stream->send(message);
  }

  void to_host(const std::string& host, const wire::ToMember& message) {
    if (const auto link = links_.find(link_of_host_[host]); link != links_.end())
      link->second.stream->send(message);
  }

  void to_node(LinkId id, wire::ToNode control) {
    if (own_link_ == id) {
      to_own_node(std::move(control));
      return;
    }
    const auto found = links_.find(id);
    if (found == links_.end()) return;
    const Link& link = found->second;
    if (control.has_refusal()) {
      const std::string why = error_of(control.refusal()).message;
      release(link, why);
      starts_.finish(cannot_start_on({&link.host, 1}, why));
      return;
    }
    wire::ToMember message;
    message.set_control(control.SerializeAsString());
    link.stream->send(message);
    if (!control.has_welcome()) return;
    losses_.link_opened(link.host, control.welcome().address());
    starts_.handle_host_joined(link.host);
  }

  void handle_start(const Result<>& result) {
    have_all_joined_ = result.has_value();
    if (have_all_joined_) {
      announce_if_ready();
    } else {
      tell(kFailedLine, result.error().message);
      loop_.post([this] { end(); });
    }
  }

  void announce_if_ready() {
    if (have_all_joined_ && node_.is_registered() && !std::exchange(has_announced_, true))
      tell(kReadyLine, socket_path());
  }

  void end() {
    if (std::exchange(is_ending_, true)) return;
    rankrun_.wait_for(false, false);
    starts_.finish(fail("the launch has failed"));
    for (const auto& [id, link] : links_) release(link, "");
    const auto on_part_done = [this] {
      if (--parts_left_ == 0) loop_.stop();
    };
    starts_.end(on_part_done);
    node_.leave("rankrun has gone", on_part_done);
  }

  const LeadOptions& options_;
  std::string name_;
  TemporaryFolder folder_;
  Loop loop_;
  EmbeddedController controller_;
  ProxyNode node_;
  std::optional<LocalServer> clients_;
  LinkId last_link_;
  std::optional<LinkId> own_link_;
  std::map<LinkId, Link> links_;
  std::map<std::string, LinkId> link_of_host_;
  HostStarts starts_;
  LossWatch losses_;
  // It becomes readable when rankrun has closed its end, or died.
  FdWatch rankrun_;
  bool have_all_joined_ = false;
  bool has_announced_ = false;
  bool is_ending_ = false;
  // The starters, and this host's node.
  int parts_left_ = 2;
};

}  // namespace

bool run_lead(const LeadOptions& options) {
  // A scheduler may signal every process of the job. rankrun gets the same signal, and needs the
  // lead to act on it.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
  return Lead(options).run();
}

}  // namespace rankd
