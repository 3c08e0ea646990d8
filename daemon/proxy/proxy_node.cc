#include "daemon/proxy/proxy_node.h"

#include "lib/base/os/surroundings.h"
#include "lib/base/os/tcp.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kLeavingPoll(2);
// A shepherd that has not killed its job after this many polls is killed itself.
constexpr int kPollsBeforeKill = 1000;
constexpr int kMostLeavingPolls = 1500;

}  // namespace

ProxyNode::ProxyNode(Loop& loop, ControllerLink controller, NodeHost::Callbacks callbacks,
                     OnMember on_member)
    : loop_(loop),
      on_member_(std::move(on_member)),
      host_(loop, std::move(controller), std::move(callbacks)),
      leaving_timer_(loop, [this] { await_idle(); }) {}

Result<> ProxyNode::start(const Settings& settings, Fd listener) {
  auto key = RANKD_TRY(TlsKey::create(settings.invitation.key()));
  rpc_.emplace(loop_, std::move(key));
  RANKD_TRY(host_.start(
      {.deployment = settings.deployment,
       .name = settings.name,
       .hardware = {.offers_cores = settings.offers_cores,
                    .finds_gpus = settings.offers_cores && settings.invitation.needs_gpus(),
                    .finds_nics = settings.offers_cores && settings.invitation.needs_nics()},
       .dialer = &*rpc_,
       .address = fmt::format(":{}", local_port(listener)),
       .starts_shepherd_early = settings.offers_cores,
       .runtime = {.shepherds = {.folder_root = temporary_root()}}}));
  rpc_->serve(std::move(listener), std::bind_front(&ProxyNode::accept, this));
  return {};
}

void ProxyNode::accept(const std::string& method, const std::string& address,
                       std::unique_ptr<RpcStream> stream) {
  if (method == kPeerMethod) {
    host_.accept_peer(std::move(stream));
  } else if (method == kJoinMethod && on_member_) {
    on_member_(address, std::move(stream));
  }
}

void ProxyNode::receive(wire::ToNode message) {
  // A job that began now would outlive this process.
  if (leaving_polls_ > 0 && message.order().order().has_launch()) return;
  host_.receive(std::move(message));
}

bool ProxyNode::is_idle() const {
  if (!host_.has_started()) return true;
  const NodeRuntime& runtime = host_.runtime();
  return host_.is_registered() ? runtime.launches().empty() : !runtime.has_live_jobs();
}

void ProxyNode::leave(const std::string& why, Task on_left) {
  on_left_ = std::move(on_left);
  if (host_.has_started()) host_.runtime().abandon_jobs(why);
  await_idle();
}

void ProxyNode::await_idle() {
  if (++leaving_polls_ > kMostLeavingPolls || is_idle()) {
    on_left_();
    return;
  }
  if (leaving_polls_ == kPollsBeforeKill) host_.runtime().kill_shepherds();
  leaving_timer_.start(kLeavingPoll);
}

}  // namespace rankd
