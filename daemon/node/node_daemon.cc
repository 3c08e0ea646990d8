#include "daemon/node/node_daemon.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/cgroup.h"
#include "lib/base/os/files.h"
#include "lib/base/os/memory.h"
#include "lib/base/os/unix_socket.h"
#include "lib/client/job_daemons.h"
#include "lib/model/job/trace.h"
#include "lib/model/job/tree.h"
#include "lib/model/topology/full_machine.h"
#include "lib/node/supervise/shepherd_contract.h"
#include "lib/service/daemon/daemon_log.h"
#include "lib/service/daemon/daemon_main.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// The buffers of a stream are kept while it flows, and given back this long after.
constexpr milliseconds kTrimDelay(1000);
constexpr milliseconds kRenewalRetryGap(5000);

void log_link_change(const std::string& address, const std::string& cause) {
  if (cause.empty()) {
    spdlog::info("the link to the node at {} works again", address);
  } else {
    spdlog::warn("no link to the node at {}: {}", address, cause);
  }
}

void share_machine(const std::string& path) {
  const Result<> saved = save_full_machine(path);
  if (saved) return;
  // An older file may describe other hardware.
  unlink(path.c_str());
  spdlog::warn("each job will discover the machine again: {}", saved.error().message);
}

}  // namespace

NodeDaemon::NodeDaemon(Loop& loop, NodeConfig config)
    : loop_(loop),
      config_(std::move(config)),
      spool_folder_(config_.state_dir + "/spool"),
      controller_address_(config_.controllers.front()),
      reconnect_timer_(loop, [this] { connect(); }),
      renewal_timer_(loop, [this] { announce_renewal(); }),
      trim_timer_(loop, return_freed_memory) {}

Result<std::shared_ptr<const Topology>> NodeDaemon::find_topology() const {
  if (config_.topology.empty()) return Topology::discover(Topology::Devices::kFind);
  return within(config_.topology, Topology::from_xml(RANKD_TRY(read_file(config_.topology))));
}

Result<Resources> NodeDaemon::find_offer(const Topology& topology,
                                         const std::string& cgroup) const {
  if (!config_.offer_cores) return Resources();
  Resources offer{topology.cpus(), topology.gpus()};
  if (!config_.topology.empty()) return offer;
  // A system daemon may be confined to housekeeping CPUs; its jobs' cgroup says what they may have.
  if (config_.personal) offer.cpus &= RANKD_TRY(read_affinity(0));
  for (const char* name : {"cpuset.cpus.effective", "cpuset.effective_cpus"}) {
    if (const auto file = find_cgroup_file(cgroup, name))
      offer.cpus &= RANKD_TRY(CpuSet::parse(RANKD_TRY(read_file(*file))));
  }
  return offer;
}

wire::NodeDescription NodeDaemon::describe(const Topology& topology) const {
  wire::NodeDescription description;
  description.set_name(config_.name);
  description.set_topology(topology.to_xml());
  // A personal daemon on a host of its own came from a starter, such as srun or ssh.
  if (config_.personal && !config_.simulated) *description.mutable_gpu_grant() = read_gpu_grant();
  description.set_boot_id(boot_id());
  description.set_version(std::string(version()));
  confinement_->describe(description);
  description.set_takes_claims(!config_.simulated && config_.topology.empty());
  description.set_prepares_jobs(!config_.personal);
  return description;
}

void NodeDaemon::offer_new_gpus() {
  const auto topology = find_topology();
  if (!topology) {
    spdlog::warn("cannot offer the GPUs that have changed: {}", topology.error().message);
    return;
  }
  spdlog::info("the GPUs have changed, and there are now {}", (*topology)->gpus().size());
  confinement_->set_gpus(*topology);
  runtime_->change_gpus(**topology);
}

void NodeDaemon::configure_spools() {
  spools_->configure(config_.spool_days, {config_.spool_user_limit_bytes,
                                          config_.spool_total_limit_bytes, config_.personal});
}

void NodeDaemon::reconfigure() {
  certificate_watch_->read_now(config_.tls);
  configure_spools();
  hooks_->reconfigure();
  runtime_->reconfigure(config_.spool_limit_bytes, config_.propagate_limits,
                        hooks_->runs_for_jobs() ? &*hooks_ : nullptr);
}

Result<> NodeDaemon::start(ConfigCheck<NodeConfig> check) {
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

  confinement_ = RANKD_TRY(JobConfinement::create(config_));
  const std::string& cgroup = confinement_->root();
  // A job that exhausts the node's memory must not cost every job its daemon.
  if (!config_.personal) std::ignore = write_file("/proc/self/oom_score_adj", "-1000");
  if (config_.offer_cores && config_.topology.empty()) {
    gpu_watch_.emplace(loop_, [this] { offer_new_gpus(); });
  }
  const auto topology = RANKD_TRY(find_topology());
  Resources offer = RANKD_TRY(find_offer(*topology, cgroup));
  confinement_->set_machine(topology, offer.cpus);
  wire::NodeDescription description = describe(*topology);
  if (config_.offer_cores) share_machine(machine_file(jobs_folder));
  rpc_ = RANKD_TRY(Rpc::create(loop_, config_.tls));
  memory_.emplace(config_.state_dir);
  rpc_->revoke(memory_->revoked());
  hooks_.emplace(loop_, config_, std::bind_front(&NodeDaemon::report_fault, this));
  certificate_watch_.emplace(loop_, *rpc_, config_.tls, [this] { announce_renewal(); });
  const auto on_unreachable = [this](wire::Unreachable unreachable) {
    spdlog::debug("job {} has not reached {} for {} ms", unreachable.job(), unreachable.address(),
                  unreachable.duration_ns() / kMillisecond);
    wire::FromNode message;
    *message.mutable_unreachable() = std::move(unreachable);
    if (is_registered_) send(std::move(message));
  };
  peers_.emplace(loop_, *rpc_,
                 PeerLinks::Callbacks{std::bind_front(&NodeDaemon::dispatch, this), on_unreachable,
                                      log_link_change});
  const uint16_t port = RANKD_TRY(rpc_->serve(config_.listen, Rpc::Traffic::kBulk,
                                              std::bind_front(&NodeDaemon::accept_peer, this)));
  description.set_address(fmt::format("{}:{}", config_.advertise, port));

  const auto for_user = [this](uid_t user, const wire::FromNode& message) {
    return send_for(user, message);
  };
  const auto from_shepherd = [this](JobId job, const wire::Routes& routes, PacketView packet) {
    route(job, runtime_->owner_of(job).value_or(FairSender::kNobody), routes, std::move(packet));
  };
  const auto may_take_jobs = [this] { return check_certificate(); };
  RANKD_TRY(make_directories(config_.socket.substr(0, config_.socket.rfind('/') + 1), 0755));
  Fd listener = RANKD_TRY(listen_unix(config_.socket, config_.personal ? 0600 : 0666));
  clients_.emplace(
      loop_, std::move(listener), config_.personal,
      LocalServer::Callbacks{for_user, std::bind_front(&NodeDaemon::route, this), may_take_jobs});
  spools_.emplace(
      loop_, spool_folder_, std::bind_front(&NodeDaemon::send_for, this, FairSender::kNobody),
      SpoolQuota::Callbacks{[this](JobId job, const Error& why) { runtime_->cut_output(job, why); },
                            [this](JobId job) { runtime_->kill_shepherd(job); }});
  configure_spools();
  runtime_.emplace(
      loop_, std::move(description), std::move(offer), *topology,
      NodeRuntime::Settings{
          .shepherds = {.host = config_.name,
                        .folder_root = jobs_folder,
                        .cgroup_root = cgroup,
                        .pam_service = config_.pam_service},
          .personal = config_.personal,
          .logged_in_by_owner = config_.personal && getenv(kStarterVariables) != nullptr,
          .synthetic_topology = !config_.topology.empty(),
          .loopback = config_.simulated,
          .spool_folder = spool_folder_,
          .spool_limit_bytes = static_cast<uint64_t>(config_.spool_limit_bytes),
          .propagated_limits = config_.propagate_limits,
          .hooks = hooks_->runs_for_jobs() ? &*hooks_ : nullptr,
          .confinement = confinement_.get(),
          .spools = &spools_->quota()},
      NodeRuntime::Callbacks{std::bind_front(&NodeDaemon::send, this),
                             [this] { lose_controller("it does not answer"); }, from_shepherd,
                             [this] { return check_fitness(); },
                             std::bind_front(&NodeDaemon::report_fault, this)});
  for (const std::string& problem : runtime_->recover()) {
    spdlog::error("cannot take over a job, whose ranks will be reported as lost: {}", problem);
  }
  reload_.emplace(loop_, config_, check, [this](const NodeConfig& /*fresh*/) -> Task {
    return [this] { reconfigure(); };
  });
  std::set<JobId> adopted;
  for (const wire::Launch* launch : runtime_->launches()) {
    adopted.emplace(launch->job());
    confinement_->adopt(*launch);
  }
  if (hooks_->checks_health()) runtime_->begin_check();
  RANKD_TRY(hooks_->start(adopted, [this] { runtime_->end_check(); }));
  if (config_.controllers.size() > 1) {
    choice_.emplace(loop_, *rpc_, config_.controllers, [this] { reconsider_controller(); });
  } else {
    connect();
  }
  return {};
}

void NodeDaemon::stop() {
  unlink(config_.socket.c_str());
  gpu_watch_.reset();
  runtime_.reset();
  hooks_.reset();
}

void NodeDaemon::accept_peer(const std::string& method, const RpcPeer& peer,
                             std::unique_ptr<RpcStream> stream) {
  if (method != kPeerMethod) {
    stream->finish(fail_as(ErrorKind::kUnsupported, "this is a rankd; the API is on rankctld"));
  } else if (peer.role != CertificateRole::kNode && peer.role != CertificateRole::kLogin) {
    stream->finish(fail_as(ErrorKind::kDenied, "a peer needs a node or login certificate"));
  } else {
    peers_->accept(std::move(stream));
  }
}

void NodeDaemon::reconsider_controller() {
  const ControllerChoice::Candidate* serving = choice_->serving();
  if (controller_ && serving != nullptr && serving->address != controller_address_ &&
      serving->epoch > epoch_) {
    runtime_->link_closed();
    lose_controller(serving->address + " has taken over");
  }
  connect();
}

void NodeDaemon::connect() {
  if (controller_) return;
  if (!choice_) {
    controller_ = rpc_->call_controller(controller_address_, kControlMethod);
  } else if (const ControllerChoice::Candidate* serving = choice_->serving()) {
    controller_address_ = serving->address;
    controller_ = rpc_->call_beside(*serving->call, kControlMethod);
  } else {
    note_outage(choice_->excuses());
    return;
  }
  fair_sender_.emplace(*controller_);
  controller_->listen(
      {.on_message = [this](std::string_view bytes) { handle_controller_message(bytes); },
       .on_close =
           [this](const std::string& why) {
             runtime_->link_closed();
             lose_controller(why);
           }});
  runtime_->link_opened();
}

void NodeDaemon::lose_controller(const std::string& why) {
  has_greeted_ = is_registered_ = false;
  fair_sender_.reset();
  controller_.reset();
  spools_->link_closed();
  if (choice_) choice_->doubt(controller_address_, why);
  note_outage(fmt::format("{}: {}", controller_address_, why));
  reconnect_timer_.start(backoff_.next_with_jitter());
}

void NodeDaemon::note_outage(const std::string& complaint) {
  clients_->controller_lost(complaint);
  if (std::exchange(last_complaint_, complaint) == complaint) return;
  spdlog::warn("no link to the controller, and will keep trying: {}", complaint);
  notify_status("Waiting for the controller at " + complaint);
}

void NodeDaemon::report_fault(const std::string& fault) {
  spdlog::error("this node is to be drained: {}", fault);
  memory_->note_fault(fault);
  wire::FromNode message;
  message.set_fault(memory_->fault());
  if (has_greeted_) send(std::move(message));
}

void NodeDaemon::handle_controller_message(std::string_view bytes) {
  wire::ToNode message;
  if (!decode_message(message, bytes)) return;
  if (!message.batch().empty()) {
    for (const std::string& part : message.batch()) {
      if (controller_) handle_controller_message(part);
    }
    return;
  }
  if (message.epoch() != 0 && message.epoch() < epoch_) {
    runtime_->link_closed();
    lose_controller("another controller has taken over from it");
    return;
  }
  epoch_ = std::max(epoch_, message.epoch());
  memory_->numbers().raise(message.mark());
  if (fair_sender_->handle_receipt(message.ping())) return;
  log_trace([&] { return trace_line(config_.name, message); });
  if (message.has_client_reply()) {
    clients_->handle_reply(std::move(*message.mutable_client_reply()));
  } else if (message.has_read_spool()) {
    spools_->take(message.read_spool());
  } else if (message.has_fault_stored()) {
    memory_->forget_fault(message.fault_stored());
  } else if (message.has_revocations()) {
    memory_->add_revoked(message.revocations());
    rpc_->revoke(memory_->revoked());
  } else if (message.has_welcome()) {
    is_registered_ = true;
    address_ = message.welcome().address();
    backoff_.reset();
    last_complaint_.clear();
    spdlog::info("registered with {} as {}, at {}", controller_address_, config_.name, address_);
    notify_status("Registered with " + controller_address_);
    notify_ready();
    clients_->controller_found();
  }
  runtime_->receive(std::move(message));
}

// The controller learns the new date from a new link. The old link is kept until a trial shows that
// another can be made: the controller's own certificate may have expired too.
void NodeDaemon::announce_renewal() {
  trial_call_.reset();
  if (announced_expiry_ns_ == rpc_->expiry().time_ns) return;
  renewal_timer_.start(kRenewalRetryGap);
  if (!is_registered_) return;
  trial_call_ = rpc_->call_controller(controller_address_, kHealthMethod);
  trial_call_->listen({.on_message = [this](std::string_view /*bytes*/) {
    trial_call_.reset();
    if (!is_registered_) return;
    runtime_->link_closed();
    lose_controller("this node's certificate has been renewed");
    clients_->hold_new_callers();
  }});
  trial_call_->send_bytes("");
}

// Links that exist outlive the certificate, but a new job may need others.
Result<> NodeDaemon::check_certificate() const {
  return within(config_.name + " takes no new jobs", rpc_->check_in_date());
}

// The controller may have chosen this node before it heard of the fault.
Result<> NodeDaemon::check_fitness() const {
  if (!memory_->fault().empty()) return fail("{}", memory_->fault());
  return check_certificate();
}

void NodeDaemon::send(wire::FromNode message) {
  if (!controller_) return;
  log_trace([&] { return trace_line(config_.name, message); });
  if (message.has_hello()) {
    announced_expiry_ns_ = rpc_->expiry().time_ns;
    message.mutable_hello()->mutable_node()->set_certificate_expiry_ns(announced_expiry_ns_);
    *message.mutable_hello()->mutable_mark() = memory_->numbers().highest();
    message.mutable_hello()->set_fault(memory_->fault());
    message.mutable_hello()->set_revocation_lists(memory_->revocation_lists());
    has_greeted_ = true;
  }
  const JobId job(message.has_rank_request() ? message.rank_request().job()
                                             : message.report().job());
  const std::optional<uid_t> owner = runtime_->owner_of(job);
  if (!owner) {
    controller_->send(message);
  } else if (!send_for(*owner, message)) {
    runtime_->refuse_rank_request(job, message.rank_request().rank_request().serial(),
                                  too_much_waiting());
  }
}

bool NodeDaemon::send_for(uid_t user, const wire::FromNode& message, Task on_sent) {
  return !fair_sender_ || fair_sender_->send(user, message, std::move(on_sent));
}

void NodeDaemon::route(JobId job, uid_t owner, const wire::Routes& routes, PacketView packet) {
  const std::string* address = find_address(routes, packet.to());
  if (address == nullptr) return;
  if (*address == address_) {
    dispatch(job, routes.secret(), std::move(packet));
    return;
  }
  trim_timer_.start(kTrimDelay);
  peers_->send(reachable_address(*address, controller_address_), job, owner, routes.secret(),
               packet);
}

void NodeDaemon::dispatch(JobId job, std::string_view secret, PacketView packet) {
  trim_timer_.start(kTrimDelay);
  if (packet.to().is_launcher()) {
    clients_->deliver(job, secret, std::move(packet));
  } else {
    runtime_->deliver(job, secret, packet);
  }
}

}  // namespace rankd
