#include "lib/node/host/node_host.h"

#include "lib/model/job/tree.h"
#include "lib/node/routing/fair_sender.h"

namespace rankd {

NodeHost::NodeHost(Loop& loop, ControllerLink controller, Callbacks callbacks)
    : loop_(loop), controller_(std::move(controller)), callbacks_(std::move(callbacks)) {}

Result<> NodeHost::start(Settings settings) {
  rules_ = rules_of(settings.deployment);
  hardware_request_ = std::move(settings.hardware);
  NodeRuntime::Settings& runtime = settings.runtime;
  runtime.rules = rules_;
  runtime.shepherds.host = settings.name;
  runtime.shepherds.cgroup_root = hardware_request_.cgroup;
  runtime.shepherds.parent = rules_.shepherd_parent;
  runtime.shepherds.handshake = !rules_.personal;
  std::unique_ptr<ShepherdProcess> shepherd;
  if (settings.starts_shepherd_early) {
    shepherd =
        RANKD_TRY(ShepherdProcess::start(loop_, runtime.shepherds, Credentials::of_this_process()));
  }

  NodeHardware hardware = RANKD_TRY(find_hardware(rules_, hardware_request_));
  topology_ = hardware.topology;
  runtime.synthetic_topology = hardware.is_synthetic;
  wire::NodeDescription description = describe_node(rules_, settings.name, hardware);
  description.set_address(settings.address);
  if (runtime.confinement != nullptr) {
    runtime.confinement->set_machine(topology_, hardware.offer.cpus);
    runtime.confinement->describe(description);
  }

  if (settings.dialer != nullptr) link_peers(*settings.dialer);
  runtime_.emplace(loop_, std::move(description), std::move(hardware.offer), *topology_,
                   std::move(runtime), runtime_callbacks(), std::move(shepherd));
  return {};
}

void NodeHost::link_peers(Dialer& dialer) {
  const auto report = [this](wire::Unreachable unreachable) {
    wire::FromNode message;
    *message.mutable_unreachable() = std::move(unreachable);
    if (is_registered_) controller_.send(std::move(message));
  };
  peers_.emplace(loop_, dialer,
                 PeerLinks::Callbacks{.on_packet = std::bind_front(&NodeHost::deliver, this),
                                      .on_unreachable = report,
                                      .on_change = callbacks_.on_peer_change});
}

NodeRuntime::Callbacks NodeHost::runtime_callbacks() {
  const auto reset_link = [this] {
    is_registered_ = false;
    if (controller_.reset) controller_.reset();
  };
  const auto from_shepherd = [this](JobId job, const wire::Routes& routes, PacketView packet) {
    route(job, runtime_->owner_of(job).value_or(FairSender::kNobody), routes, std::move(packet));
  };
  return {.send = controller_.send,
          .reset_link = reset_link,
          .route = from_shepherd,
          .may_take_jobs = callbacks_.may_take_jobs,
          .on_fault = callbacks_.on_fault};
}

Result<> NodeHost::refresh_gpus() {
  topology_ = RANKD_TRY(find_hardware(rules_, hardware_request_)).topology;
  runtime_->change_gpus(topology_);
  return {};
}

void NodeHost::link_opened(std::string controller) {
  controller_address_ = std::move(controller);
  runtime_->link_opened();
}

void NodeHost::link_closed(const std::string& why) {
  is_registered_ = false;
  runtime_->link_closed();
  if (clients_ != nullptr) clients_->controller_lost(why);
}

void NodeHost::receive(wire::ToNode message) {
  const bool is_welcome = message.has_welcome();
  if (is_welcome) {
    is_registered_ = true;
    address_ = message.welcome().address();
    if (clients_ != nullptr) clients_->controller_found();
  } else if (message.has_client_reply() && clients_ != nullptr) {
    clients_->handle_reply(std::move(*message.mutable_client_reply()));
  }
  // The runtime gets every message, because each one shows that the link is alive.
  runtime_->receive(std::move(message));
  if (is_welcome && callbacks_.on_welcome) callbacks_.on_welcome();
}

void NodeHost::route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet) {
  // The only node of a standalone run has no address.
  const std::string* address = peers_ ? find_address(routes, packet.to()) : &address_;
  if (address == nullptr) return;
  if (*address == address_) {
    deliver(job, routes.secret(), std::move(packet));
    return;
  }
  if (callbacks_.on_packet) callbacks_.on_packet();
  peers_->send(reachable_address(*address, controller_address_), job, owner, routes.secret(),
               packet);
}

void NodeHost::deliver(JobId job, std::string_view secret, PacketView packet) {
  if (callbacks_.on_packet) callbacks_.on_packet();
  if (!packet.to().is_launcher()) {
    runtime_->deliver(job, secret, packet);
  } else if (clients_ != nullptr) {
    clients_->deliver(job, secret, std::move(packet));
  }
}

}  // namespace rankd
