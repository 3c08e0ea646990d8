// Standalone mode: the same controller and node logic as in the daemons, joined by the loop in
// place of gRPC, with no store.
#include "lib/launch/standalone/embedded_cluster.h"

#include <unistd.h>

#include "lib/base/os/surroundings.h"
#include "lib/base/os/users.h"
#include "lib/controller/embedded/embedded_controller.h"
#include "lib/model/job/tree.h"
#include "lib/node/supervise/node_runtime.h"

namespace rankd {
namespace {

constexpr LinkId kNodeLink(1);
// Both ends are this process, which a shell may suspend for any time.
constexpr int64_t kNoSilenceLimit = int64_t{100} * 365 * 24 * 3600 * kSecond;

class EmbeddedCluster {
 public:
  explicit EmbeddedCluster(Loop& loop)
      : loop_(loop),
        controller_(loop, {.send = [this](LinkId /*link*/,
                                          wire::ToNode message) { to_node(std::move(message)); },
                           .on_job_end = [this](JobId job) { launchers_.erase(job); }}) {}

  Result<> start(const v1::JobSpec& spec, bool dry_run) {
    NodeRuntime::Settings settings{.shepherds = {.host = host_name(),
                                                 .folder_root = temporary_root(),
                                                 .parent = ShepherdParent::kRankrun},
                                   .loopback = true};
    const Credentials me = Credentials::of_this_process();
    // It starts its PMIx server while we plan.
    std::unique_ptr<ShepherdProcess> shepherd;
    if (!dry_run) shepherd = RANKD_TRY(ShepherdProcess::start(loop_, settings.shepherds, me));

    const auto topology = RANKD_TRY(
        Topology::discover(needs_gpus(spec) ? Topology::Devices::kFind : Topology::Devices::kSkip));
    wire::NodeDescription description;
    description.set_name(settings.shepherds.host);
    const CpuSet cpus = topology->cpus() & RANKD_TRY(read_affinity(0));
    description.set_takes_claims(true);
    user_ = make_user(me, std::to_string(me.uid));
    reports_claims_ = dry_run;

    RANKD_TRY(controller_.start(getpid(), kNoSilenceLimit));
    controller_.link_opened(kNodeLink, {.name = description.name(), .topology = topology});
    node_.emplace(loop_, std::move(description), Resources{cpus, topology->gpus()}, *topology,
                  std::move(settings),
                  NodeRuntime::Callbacks{
                      .send = [this](wire::FromNode message) { to_controller(std::move(message)); },
                      .reset_link = [] {},
                      .route =
                          [this](JobId job, const wire::Routes& /*routes*/, PacketView packet) {
                            packet.set_job(job);
                            const auto launcher = launchers_.find(job);
                            if (launcher == launchers_.end()) return;
                            if (const auto* client = find_client(launcher->second.client))
                              client->on_packet(packet);
                          }},
                  std::move(shepherd));
    node_->link_opened();
    loop_.run();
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
      node_->deliver(launcher->first, launcher->second.secret, packet);
  }

 private:
  struct Launcher {
    uint64_t client = 0;
    std::string secret;
  };

  const JobLink::Callbacks* find_client(uint64_t client) const {
    const auto found = clients_.find(client);
    return found != clients_.end() && found->second->on_reply ? found->second : nullptr;
  }

  void to_controller(wire::FromNode message) { controller_.receive(kNodeLink, std::move(message)); }

  void to_node(wire::ToNode message) {
    if (message.has_client_reply()) {
      wire::ClientReply& reply = *message.mutable_client_reply();
      if (reply.has_routes())
        launchers_[JobId(reply.job())] = {reply.client(), reply.routes().secret()};
      if (const auto* client = find_client(reply.client()); client != nullptr && reply.has_reply())
        client->on_reply(std::move(*reply.mutable_reply()));
      return;
    }
    const bool welcomed = message.has_welcome();
    if (message.has_refusal()) started_ = Failure(error_of(message.refusal()));
    if (welcomed || !started_) loop_.stop();
    node_->receive(std::move(message));
    // A real run finds out by claiming, which is quicker where nobody else runs.
    if (welcomed && reports_claims_) node_->report_foreign_claims();
  }

  Loop& loop_;
  v1::User user_;
  bool reports_claims_ = false;
  Result<> started_;
  uint64_t last_client_ = 0;
  std::map<uint64_t, const JobLink::Callbacks*> clients_;
  std::map<JobId, Launcher> launchers_;
  EmbeddedController controller_;
  std::optional<NodeRuntime> node_;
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
