#include "lib/launch/personal/keeper.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/loop/connection.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_name.h"
#include "lib/client/tether_files.h"
#include "lib/launch/personal/personal_cluster.h"
#include "lib/launch/personal/tether.h"
#include "lib/launch/personal/tethered_nodes.h"
#include "lib/launch/tree/host_starter.h"
#include "lib/launch/tree/lifeline.h"
#include "lib/net/certs/certificate_folder.h"
#include "lib/net/psk/keyed_rpc.h"

namespace rankd {
namespace {

Result<HostSurvey> survey_of(const wire::ToKeeper::Start& order) {
  HostSurvey survey{.local = order.local(),
                    .local_is_listed = order.local_offers_cores(),
                    .addresses = {order.addresses().begin(), order.addresses().end()}};
  for (const std::string& host : order.hosts())
    survey.remote.push_back(RANKD_TRY(survey.logins.parse_host(host)));
  return survey;
}

// All tethers share one certificate, which is valid for a node of any name.
Result<wire::Invitation::Controller> read_credentials(const std::string& cluster) {
  const CertificateFolder issuer = RANKD_TRY(CertificateFolder::open(cluster + "/certs"));
  const TlsFiles tls = RANKD_TRY(issuer.issue({CertificateRole::kNode, "*"}, kPersonalDays,
                                              CertificateFolder::IfPresent::kKeep));
  const std::string address = RANKD_TRY(read_file(cluster + "/controller/address"));
  wire::Invitation::Controller controller;
  controller.set_port(parse_address(trim(address)).value_or(Address()).port);
  controller.set_authority(RANKD_TRY(read_file(tls.authority)));
  controller.set_certificate(RANKD_TRY(read_file(tls.certificate)));
  controller.set_key(RANKD_TRY(read_file(tls.key)));
  return controller;
}

Argv local_tether_command(const wire::ToKeeper::Start& order, const Argv& tether) {
  if (order.local().empty()) return {};
  Argv command =
      joined(tether, {"--name", order.local(), "--socket", personal_socket(order.cluster())});
  if (!order.local_offers_cores()) command.emplace_back("--no-cores");
  return command;
}

class Keeper {
 public:
  Keeper()
      : tethers_(loop_, {.notice = std::bind_front(&Keeper::pass_notice, this),
                         .on_done = std::bind_front(&Keeper::handle_start, this),
                         .on_lost = [this](const std::string& host,
                                           const std::string& /*why*/) { forget(host); },
                         .on_new_key = std::bind_front(&Keeper::admit_key, this)}) {
    caller_.emplace(loop_, Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)),
                    Connection::Callbacks{.on_frame = std::bind_front(&Keeper::handle_order, this),
                                          .on_close = [this] { handle_caller_gone(); }});
  }
  Keeper(const Keeper&) = delete;
  ~Keeper() { unlink(invitation_link_.c_str()); }

  void run() { loop_.run(); }

 private:
  void handle_order(std::string_view frame) {
    wire::ToKeeper order;
    if (!decode_message(order, frame)) return;
    stays_ = order.has_stay();
    if (!order.has_start()) return;
    if (const Result<> begun = begin(order.start()); !begun) tethers_.abort(begun.error());
  }

  void handle_caller_gone() {
    caller_.reset();
    if (!stays_) end();
  }

  Result<> begin(const wire::ToKeeper::Start& order) {
    const HostSurvey survey = RANKD_TRY(survey_of(order));
    for (const std::string& host : survey.remote) RANKD_TRY(hold_fifo(order.cluster(), host));
    if (!survey.local.empty()) RANKD_TRY(hold_fifo(order.cluster(), survey.local));

    HostAccess access;
    for (const std::string& word : order.access()) RANKD_TRY(access.set(word));
    Fd listener = RANKD_TRY(listen_tcp(RANKD_TRY(PortRange::parse(access.ports))));
    wire::Invitation invitation = make_invitation(survey, local_port(listener));
    invitation.set_lasting(true);
    *invitation.mutable_controller() = RANKD_TRY(read_credentials(order.cluster()));
    RANKD_TRY(serve(std::move(listener), invitation.key()));

    const Argv tether{sibling_program("rankctl"), kTetherCommand};
    RANKD_TRY(tethers_.begin({.survey = survey,
                              .rsh = {order.rsh().begin(), order.rsh().end()},
                              .access = access,
                              .command = tether,
                              .local_command = local_tether_command(order, tether),
                              .invitation = invitation,
                              .log_folder = tethers_folder(order.cluster())}));
    return link_invitation(order.cluster());
  }

  Result<> serve(Fd listener, const std::string& secret) {
    auto key = RANKD_TRY(TlsKey::create(secret));
    rpc_.emplace(loop_, std::move(key));
    rpc_->serve(std::move(listener), [this](const std::string& method, const std::string& address,
                                            std::unique_ptr<RpcStream> stream) {
      if (method == kJoinMethod) tethers_.accept(address, std::move(stream));
    });
    return {};
  }

  void admit_key(const std::string& identity, const std::string& secret) {
    rpc_->key().admit(identity, secret);
  }

  Result<> hold_fifo(const std::string& cluster, const std::string& host) {
    const std::string path = tether_input(cluster, host);
    unlink(path.c_str());
    if (mkfifo(path.c_str(), 0600) != 0) return fail_errno("cannot make {}", path);
    // With both ends open here, the FIFO is readable only after a write, and not after a close.
    Fd fifo = RANKD_TRY(open_file(path, O_RDWR));
    fifos_.try_emplace(host, loop_, std::move(fifo), [this] { end(); });
    return {};
  }

  // The link lets `rankctl down` remove the invitation's file even if the keeper has been killed.
  Result<> link_invitation(const std::string& cluster) {
    if (tethers_.invitation_file().empty()) return {};
    invitation_link_ =
        fmt::format("{}/{}-{}", tethers_folder(cluster), kInvitationLink, random_hex(4));
    if (symlink(tethers_.invitation_file().c_str(), invitation_link_.c_str()) == 0) return {};
    return fail_errno("cannot make {}", invitation_link_);
  }

  void pass_notice(const std::string& line) {
    wire::FromKeeper message;
    message.set_notice(line);
    if (caller_) caller_->send(message);
  }

  void handle_start(const Result<>& result) {
    wire::FromKeeper message;
    if (result) {
      message.set_ready(true);
    } else {
      message.set_failure(result.error().message);
      loop_.post([this] { end(); });
    }
    if (caller_) caller_->send(message);
  }

  // Closing the host's FIFO tells the controller and the next `rankctl up` that the host has gone.
  void forget(const std::string& host) {
    fifos_.erase(host);
    if (fifos_.empty()) loop_.post([this] { end(); });
  }

  // The FIFOs stay open until the keeper exits, so that `rankctl down` can wait for that.
  void end() {
    if (std::exchange(is_ending_, true)) return;
    for (auto& [host, fifo] : fifos_) fifo.wait_for(false, false);
    tethers_.end([this] { loop_.stop(); });
  }

  Loop loop_;
  // The socket to `rankctl up`, until that exits.
  std::optional<Connection> caller_;
  std::map<std::string, FdWatch> fifos_;
  std::optional<KeyedRpc> rpc_;
  HostStarter tethers_;
  std::string invitation_link_;
  bool stays_ = false;
  bool is_ending_ = false;
};

}  // namespace

void keep_tethers() {
  prepare_to_start_hosts();
  // A scheduler may signal every process of its job. The tethers get the same signal, and would
  // kill their ranks with no grace period if the keeper went first.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
  Keeper().run();
}

}  // namespace rankd
