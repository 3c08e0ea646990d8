#include "daemon/node/node_daemon.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/daemon_main.h"
#include "daemon/node/spool.h"
#include "lib/base/text.h"
#include "lib/cluster/job_daemons.h"
#include "lib/job/refusal.h"
#include "lib/job/tree.h"
#include "lib/os/files.h"
#include "lib/os/memory.h"
#include "lib/os/unix_socket.h"
#include "lib/supervise/job_cgroup.h"
#include "lib/supervise/shepherd_contract.h"
#include "lib/topology/full_machine.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackoff(20);
constexpr milliseconds kLongestBackoff(1000);
// The buffers of a stream are kept while it flows, and given back this long after.
constexpr milliseconds kTrimDelay(1000);

// The controller sees a node on its own machine at a loopback address, which is no use elsewhere.
std::string reachable_address(const std::string& peer, const std::string& controller) {
  if (!peer.starts_with("127.0.0.1:") && !peer.starts_with("[::1]:")) return peer;
  return controller.substr(0, controller.rfind(':')) + peer.substr(peer.rfind(':'));
}

void share_machine(const std::string& path) {
  const Result<> saved = save_full_machine(path);
  if (saved) return;
  // An older file may describe other hardware.
  unlink(path.c_str());
  spdlog::warn("each job will discover the machine again: {}", saved.error().message);
}

wire::GpuGrant read_gpu_grant() {
  Environment environment = Environment::of_this_process();
  environment.erase_if(
      [](std::string_view name) { return !lists_gpus(name) && name != kIntelHierarchyVariable; });
  wire::GpuGrant grant;
  for (const std::string& entry : environment.entries()) grant.add_variables(to_valid_utf8(entry));
  return grant;
}

}  // namespace

NodeDaemon::NodeDaemon(Loop& loop, NodeConfig config)
    : loop_(loop),
      config_(std::move(config)),
      spool_folder_(config_.state_dir + "/spool"),
      backoff_(kFirstBackoff),
      reconnect_timer_(loop, [this] { connect(); }),
      spool_timer_(loop, [this] { remove_old_spools(spool_folder_, config_.spool_days); }),
      trim_timer_(loop, return_freed_memory) {}

std::string NodeDaemon::prepare_cgroup() const {
  if (!config_.offer_cores) return {};
  const Result<std::string> controllers =
      config_.cgroup.empty() ? fail("none is configured") : prepare_cgroup_root(config_.cgroup);
  if (!controllers) {
    spdlog::log(config_.personal ? spdlog::level::info : spdlog::level::warn,
                "jobs get no cgroup ({}); ranks are bound, but can change their own binding",
                controllers.error().message);
    return {};
  }
  spdlog::info("jobs get cgroups under {}, with controllers \"{}\"", config_.cgroup, *controllers);
  return config_.cgroup;
}

Result<std::shared_ptr<const Topology>> NodeDaemon::find_topology() const {
  if (config_.topology.empty()) return Topology::discover(Topology::Devices::kFind);
  return within(config_.topology, Topology::from_xml(RANKD_TRY(read_file(config_.topology))));
}

Result<wire::NodeDescription> NodeDaemon::describe(const Topology& topology,
                                                   const std::string& cgroup) const {
  const bool pretends = !config_.topology.empty();
  CpuSet cpus = topology.cpus();
  // A system daemon may be confined to housekeeping CPUs; its jobs' cgroup says what they may have.
  if (!pretends && config_.personal) cpus &= RANKD_TRY(read_affinity(0));
  if (const auto allowed = read_file(cgroup + "/cpuset.cpus.effective"); !pretends && allowed) {
    cpus &= RANKD_TRY(CpuSet::parse(*allowed));
  }
  wire::NodeDescription description;
  description.set_name(config_.name);
  description.set_topology(topology.to_xml());
  if (config_.offer_cores) {
    description.set_cpus(cpus.to_string());
    description.set_gpus(topology.gpus().to_string());
  }
  // A personal daemon on a host of its own came from a starter, such as srun or ssh.
  if (config_.personal && !config_.simulated) *description.mutable_gpu_grant() = read_gpu_grant();
  description.set_boot_id(boot_id());
  description.set_takes_claims(!config_.simulated && !pretends);
  return description;
}

void NodeDaemon::offer_new_gpus() {
  const auto topology = find_topology();
  if (!topology) {
    spdlog::warn("cannot offer the GPUs that have changed: {}", topology.error().message);
    return;
  }
  spdlog::info("the GPUs have changed, and there are now {}", (*topology)->gpus().size());
  runtime_->change_gpus(**topology);
}

Result<> NodeDaemon::start() {
  keep_freed_memory();
  // Users' shepherds must be able to pass through to their own folders.
  const mode_t passable = config_.personal ? 0700 : 0711;
  const std::string jobs_folder = config_.state_dir + "/jobs";
  lock_ = RANKD_TRY(lock_state_folder(config_.state_dir, passable));
  RANKD_TRY(make_directories(jobs_folder, passable));
  RANKD_TRY(make_directories(spool_folder_, 0700));
  if (!config_.personal) {
    for (const std::string& folder : {config_.state_dir, jobs_folder})
      chmod(folder.c_str(), passable);
  }
  if (connect_unix(config_.socket)) {
    return fail_as(ErrorKind::kBusy, "another daemon is already serving {}", config_.socket);
  }

  const std::string cgroup = prepare_cgroup();
  if (config_.offer_cores && config_.topology.empty()) {
    gpu_watch_.emplace(loop_, [this] { offer_new_gpus(); });
  }
  const auto topology = RANKD_TRY(find_topology());
  wire::NodeDescription description = RANKD_TRY(describe(*topology, cgroup));
  if (config_.offer_cores) share_machine(machine_file(jobs_folder));
  rpc_ = RANKD_TRY(Rpc::create(loop_, config_.tls));
  peers_.emplace(loop_, *rpc_, std::bind_front(&NodeDaemon::dispatch, this));
  const uint16_t port = RANKD_TRY(rpc_->serve(config_.listen, Rpc::Traffic::kBulk,
                                              std::bind_front(&PeerLinks::accept, &*peers_)));
  description.set_address(fmt::format("{}:{}", config_.advertise, port));

  const auto to_controller = [this](const wire::FromNode& message) { send(message); };
  const auto to_route = std::bind_front(&NodeDaemon::route, this);
  RANKD_TRY(make_directories(config_.socket.substr(0, config_.socket.rfind('/') + 1), 0755));
  Fd listener = RANKD_TRY(listen_unix(config_.socket, config_.personal ? 0600 : 0666));
  clients_.emplace(loop_, std::move(listener), config_.personal,
                   LocalServer::Callbacks{to_controller, to_route});
  runtime_.emplace(
      loop_, std::move(description), *topology,
      NodeRuntime::Settings{
          .shepherds = {.host = config_.name, .folder_root = jobs_folder, .cgroup_root = cgroup},
          .personal = config_.personal,
          .logged_in_by_owner = config_.personal && getenv(kStarterVariables) != nullptr,
          .pretend = !config_.topology.empty(),
          .loopback = config_.simulated,
          .spool_folder = spool_folder_,
          .spool_limit_bytes = static_cast<uint64_t>(config_.spool_limit_bytes),
          .propagated_limits = config_.propagate_limits},
      NodeRuntime::Callbacks{to_controller, [this] { lose_controller("it does not answer"); },
                             to_route});
  for (const std::string& problem : runtime_->recover()) {
    spdlog::error("cannot take over a job, whose ranks will be reported as lost: {}", problem);
  }
  remove_old_spools(spool_folder_, config_.spool_days);
  spool_timer_.repeat(std::chrono::hours(1));
  connect();
  return {};
}

void NodeDaemon::stop() {
  unlink(config_.socket.c_str());
  gpu_watch_.reset();
  runtime_.reset();
}

void NodeDaemon::connect() {
  controller_ = rpc_->call(config_.controller, CertificateRole::kController, kControlMethod);
  controller_->listen(
      {.on_message = [this](std::string_view bytes) { take_from_controller(bytes); },
       .on_close =
           [this](const std::string& why) {
             runtime_->link_closed();
             lose_controller(why);
           }});
  runtime_->link_opened();
}

void NodeDaemon::lose_controller(const std::string& why) {
  controller_.reset();
  const std::string complaint = fmt::format("{}: {}", config_.controller, why);
  clients_->controller_lost(complaint);
  if (std::exchange(last_complaint_, complaint) != complaint) {
    spdlog::warn("no link to the controller, and will keep trying: {}", complaint);
    notify_status("Waiting for the controller at " + complaint);
  }
  // Jitter spreads out the nodes that lost the controller together.
  reconnect_timer_.start(backoff_ / 2 + milliseconds(jitter_() % backoff_.count()));
  backoff_ = std::min(2 * backoff_, kLongestBackoff);
}

void NodeDaemon::take_from_controller(std::string_view bytes) {
  wire::ToNode message;
  if (!decode_message(message, bytes)) return;
  if (message.has_client_reply()) {
    clients_->take_reply(std::move(*message.mutable_client_reply()));
  } else if (message.has_read_spool()) {
    wire::FromNode answer;
    answer.mutable_spool()->set_client(message.read_spool().ticket());
    wire::Reply& reply = *answer.mutable_spool()->mutable_reply();
    if (auto output = read_spool(spool_folder_, message.read_spool())) {
      *reply.mutable_read_output() = *std::move(output);
    } else {
      reply = make_refusal(output.error());
    }
    send(answer);
  } else if (message.has_welcome()) {
    address_ = message.welcome().address();
    backoff_ = kFirstBackoff;
    last_complaint_.clear();
    spdlog::info("registered with {} as {}, at {}", config_.controller, config_.name, address_);
    notify_status("Registered with " + config_.controller);
    notify_ready();
    clients_->controller_found();
  }
  runtime_->receive(std::move(message));
}

void NodeDaemon::send(const wire::FromNode& message) {
  if (controller_) controller_->send(message);
}

void NodeDaemon::route(JobId job, const wire::Routes& routes, Parcel parcel) {
  const auto address = routes.addresses().find(parcel.label.to());
  if (address == routes.addresses().end()) return;
  if (address->second == address_) {
    dispatch(job, routes.secret(), std::move(parcel));
    return;
  }
  trim_timer_.start(kTrimDelay);
  peers_->send(reachable_address(address->second, config_.controller), job, routes.secret(),
               parcel);
}

void NodeDaemon::dispatch(JobId job, std::string_view secret, Parcel parcel) {
  trim_timer_.start(kTrimDelay);
  if (parcel.label.to() == kTerminal) {
    clients_->deliver(job, secret, std::move(parcel));
  } else {
    runtime_->deliver(job, secret, parcel);
  }
}

}  // namespace rankd
