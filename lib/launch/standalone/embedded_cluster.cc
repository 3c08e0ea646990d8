#include "lib/launch/standalone/embedded_cluster.h"

#include <unistd.h>

#include "lib/base/os/surroundings.h"
#include "lib/base/os/users.h"
#include "lib/controller/embedded/embedded_controller.h"
#include "lib/node/host/node_host.h"

namespace rankd {
namespace {

constexpr LinkId kNodeLink(1);
constexpr Deployment kInsideRankrun{.mode = Deployment::Mode::kStandalone};

// The controller and the node of a standalone run. The node's clients are rankrun's own JobLinks.
class EmbeddedCluster : private LocalClients {
 public:
  explicit EmbeddedCluster(Loop& loop)
      : loop_(loop),
        controller_(loop, {.send = [this](LinkId /*link*/,
                                          wire::ToNode message) { to_node(std::move(message)); },
                           .on_job_end = [this](JobId job) { launchers_.erase(job); }}),
        node_(loop, {.send = std::bind_front(&EmbeddedCluster::to_controller, this)},
              {.on_welcome = [&loop] { loop.stop(); }}) {}

  // Runs the loop until the controller has registered the node.
  Result<> start(const v1::JobSpec& spec, bool dry_run) {
    const std::string name = host_name();
    RANKD_TRY(
        node_.start({.deployment = kInsideRankrun,
                     .name = name,
                     .hardware = {.finds_gpus = needs_gpus(spec), .finds_nics = needs_nics(spec)},
                     .starts_shepherd_early = !dry_run,
                     .runtime = {.shepherds = {.folder_root = temporary_root()}}}));
    node_.serve(*this);
    const Credentials me = Credentials::of_this_process();
    user_ = make_user(me, std::to_string(me.uid));

    RANKD_TRY(controller_.start(kInsideRankrun, getpid()));
    controller_.link_opened(kNodeLink, {.name = name, .topology = node_.topology()});
    node_.link_opened("");
    loop_.run();
    // A real run learns of other launchers' cores by claiming its own, which is quicker.
    if (dry_run && node_.is_registered()) node_.runtime().report_foreign_claims();
    return started_;
  }

  // The callbacks must last until remove_client().
  uint64_t add_client(const JobLink::Callbacks& callbacks) {
    clients_[++last_client_] = &callbacks;
    return last_client_;
  }

  void remove_client(uint64_t client) {
    clients_.erase(client);
    wire::FromNode message;
    message.set_client_gone(client);
    to_controller(std::move(message));
  }

  void send(uint64_t client, wire::Request request) {
    wire::FromNode message;
    wire::ClientRequest& asked = *message.mutable_client_request();
    asked.set_client(client);
    *asked.mutable_user() = user_;
    // The user database may be slow, so a run asks it only when a message will show the name.
    if (request.has_cancel_job())
      asked.mutable_user()->set_name(to_valid_utf8(user_name(user_.uid())));
    *asked.mutable_request() = std::move(request);
    to_controller(std::move(message));
  }

  void send(PacketView packet) {
    packet.set_from(Endpoint::launcher());
    if (const auto launcher = launchers_.find(packet.job()); launcher != launchers_.end())
      node_.route(launcher->first, user_.uid(), launcher->second.routes, std::move(packet));
  }

 private:
  struct Launcher {
    uint64_t client = 0;
    wire::Routes routes;
  };

  const JobLink::Callbacks* find_client(uint64_t client) const {
    const auto found = clients_.find(client);
    return found != clients_.end() && found->second->on_reply ? found->second : nullptr;
  }

  void to_controller(wire::FromNode message) { controller_.receive(kNodeLink, std::move(message)); }

  void to_node(wire::ToNode message) {
    if (message.has_refusal()) {
      started_ = Failure(error_of(message.refusal()));
      loop_.stop();
    }
    node_.receive(std::move(message));
  }

  // The controller is in this process, so no client sees an outage.
  void controller_found() override {}
  void controller_lost(const std::string& /*why*/) override {}

  void handle_reply(wire::ClientReply reply) override {
    if (reply.has_routes()) launchers_[JobId(reply.job())] = {reply.client(), reply.routes()};
    if (const auto* client = find_client(reply.client()); client != nullptr && reply.has_reply())
      client->on_reply(std::move(*reply.mutable_reply()));
  }

  // Every packet comes from the job's own shepherd, so the secret needs no check.
  void deliver(JobId job, std::string_view /*secret*/, PacketView packet) override {
    const auto launcher = launchers_.find(job);
    if (launcher == launchers_.end()) return;
    packet.set_job(job);
    if (const auto* client = find_client(launcher->second.client)) client->on_packet(packet);
  }

  Loop& loop_;
  v1::User user_;
  Result<> started_;
  uint64_t last_client_ = 0;
  std::map<uint64_t, const JobLink::Callbacks*> clients_;
  std::map<JobId, Launcher> launchers_;
  EmbeddedController controller_;
  NodeHost node_;
};

class EmbeddedLink : public JobLink {
 public:
  // The first link owns the cluster.
  EmbeddedLink(EmbeddedCluster& cluster, std::unique_ptr<EmbeddedCluster> owned)
      : owned_(std::move(owned)), cluster_(cluster), client_(cluster.add_client(callbacks_)) {}
  EmbeddedLink(const EmbeddedLink&) = delete;
  ~EmbeddedLink() override {
    if (!owned_) cluster_.remove_client(client_);
  }

  void send(wire::Request request) override { cluster_.send(client_, std::move(request)); }
  void send(PacketView packet) override { cluster_.send(std::move(packet)); }
  std::unique_ptr<JobLink> open_another() override {
    return std::make_unique<EmbeddedLink>(cluster_, nullptr);
  }

 private:
  std::unique_ptr<EmbeddedCluster> owned_;
  EmbeddedCluster& cluster_;
  uint64_t client_;
};

}  // namespace

Result<std::unique_ptr<JobLink>> link_to_this_host(Loop& loop, const v1::JobSpec& spec,
                                                   bool dry_run) {
  auto owned = std::make_unique<EmbeddedCluster>(loop);
  EmbeddedCluster& cluster = *owned;
  RANKD_TRY(cluster.start(spec, dry_run));
  return std::make_unique<EmbeddedLink>(cluster, std::move(owned));
}

}  // namespace rankd
