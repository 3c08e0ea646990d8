#include "daemon/proxy/proxy_node.h"

#include "lib/base/core/text.h"
#include "lib/base/os/surroundings.h"
#include "lib/base/os/tcp.h"
#include "lib/model/job/tree.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kLeavingPoll(2);
// A shepherd that has not killed its job after the first is killed itself.
constexpr int kPollsBeforeKill = 1000;
constexpr int kMostLeavingPolls = 1500;

}  // namespace

ProxyNode::ProxyNode(Loop& loop, Callbacks callbacks)
    : loop_(loop),
      callbacks_(std::move(callbacks)),
      leaving_timer_(loop, [this] { await_idle(); }) {}

Result<> ProxyNode::start(Settings settings, Fd listener) {
  settings_ = std::move(settings);
  topology_ = RANKD_TRY(Topology::discover(settings_.needs_gpus && settings_.offers_cores
                                               ? Topology::Devices::kFind
                                               : Topology::Devices::kSkip));
  Resources offer;
  if (settings_.offers_cores)
    offer = {topology_->cpus() & RANKD_TRY(read_affinity(0)), topology_->gpus()};
  wire::NodeDescription description;
  description.set_name(settings_.name);
  description.set_address(fmt::format(":{}", local_port(listener)));
  if (!settings_.is_lead) description.set_topology(topology_->to_xml());
  *description.mutable_gpu_grant() = read_gpu_grant();
  description.set_boot_id(boot_id());
  description.set_takes_claims(true);

  auto key = RANKD_TRY(TlsKey::create(settings_.key));
  rpc_.emplace(loop_, std::move(key));
  rpc_->serve(std::move(listener), std::bind_front(&ProxyNode::accept, this));
  peers_.emplace(loop_, *rpc_,
                 PeerLinks::Callbacks{.on_packet = std::bind_front(&ProxyNode::dispatch, this),
                                      .on_unreachable = [this](wire::Unreachable unreachable) {
                                        wire::FromNode message;
                                        *message.mutable_unreachable() = std::move(unreachable);
                                        if (is_registered_) callbacks_.send(std::move(message));
                                      }});

  const ShepherdProcess::Options shepherds{
      .host = settings_.name, .folder_root = temporary_root(), .parent = ShepherdParent::kProxy};
  // It gets ready while the other hosts join.
  std::unique_ptr<ShepherdProcess> shepherd;
  if (settings_.offers_cores)
    shepherd = RANKD_TRY(ShepherdProcess::start(loop_, shepherds, Credentials::of_this_process()));
  const auto from_shepherd = [this](JobId job, const wire::Routes& routes, PacketView packet) {
    route(job, runtime_->owner_of(job).value_or(0), routes, std::move(packet));
  };
  runtime_.emplace(
      loop_, std::move(description), std::move(offer), *topology_,
      NodeRuntime::Settings{.shepherds = shepherds, .logged_in_by_owner = !settings_.is_lead},
      NodeRuntime::Callbacks{callbacks_.send, callbacks_.reset_link, from_shepherd},
      std::move(shepherd));
  return {};
}

void ProxyNode::accept(const std::string& method, const std::string& address,
                       std::unique_ptr<RpcStream> stream) {
  if (method == kPeerMethod) {
    peers_->accept(std::move(stream));
  } else if (method == kJoinMethod && callbacks_.on_member) {
    callbacks_.on_member(address, std::move(stream));
  }
}

void ProxyNode::link_closed() {
  is_registered_ = false;
  runtime_->link_closed();
}

void ProxyNode::receive(wire::ToNode message) {
  if (message.has_welcome()) {
    is_registered_ = true;
    address_ = message.welcome().address();
  }
  // A job that began now would outlive this process.
  if (leaving_polls_ > 0 && message.order().order().has_launch()) return;
  runtime_->receive(std::move(message));
}

void ProxyNode::route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet) {
  const std::string* address = find_address(routes, packet.to());
  if (address == nullptr) return;
  if (*address == address_) {
    dispatch(job, routes.secret(), std::move(packet));
  } else {
    peers_->send(reachable_address(*address, settings_.lead), job, owner, routes.secret(), packet);
  }
}

void ProxyNode::dispatch(JobId job, std::string_view secret, PacketView packet) {
  if (!packet.to().is_launcher()) {
    runtime_->deliver(job, secret, packet);
  } else if (callbacks_.to_launcher) {
    callbacks_.to_launcher(job, secret, std::move(packet));
  }
}

bool ProxyNode::is_idle() const {
  if (!runtime_) return true;
  return is_registered_ ? runtime_->launches().empty() : !runtime_->has_live_jobs();
}

void ProxyNode::leave(const std::string& why, Task on_left) {
  on_left_ = std::move(on_left);
  if (runtime_) runtime_->abandon_jobs(why);
  await_idle();
}

void ProxyNode::await_idle() {
  if (++leaving_polls_ > kMostLeavingPolls || is_idle()) {
    on_left_();
    return;
  }
  if (leaving_polls_ == kPollsBeforeKill) runtime_->kill_shepherds();
  leaving_timer_.start(kLeavingPoll);
}

}  // namespace rankd
