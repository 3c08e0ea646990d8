#include "daemon/node/node_daemon.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/memory.h"
#include "lib/base/os/unix_socket.h"
#include "lib/client/job_daemons.h"
#include "lib/model/job/trace.h"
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

void log_unreachable(const wire::Unreachable& unreachable) {
  spdlog::debug("job {} has not reached {} for {} ms", unreachable.job(), unreachable.address(),
                unreachable.duration_ns() / kMillisecond);
}

// Saves the topology for the shepherds, which would otherwise each discover it.
void save_machine(const std::string& path) {
  const Result<> saved = save_full_machine(path);
  if (saved) return;
  // An older file may describe other hardware.
  unlink(path.c_str());
  spdlog::warn("each job will discover the machine again: {}", saved.error().message);
}

Deployment deployment_of(const NodeConfig& config) {
  return {.mode = Deployment::mode_of_daemon(config.personal),
          .came_by_starter = getenv(kStarterVariables) != nullptr,
          .simulated = config.simulated};
}

}  // namespace

NodeDaemon::NodeDaemon(Loop& loop, NodeConfig config)
    : loop_(loop),
      config_(std::move(config)),
      deployment_(deployment_of(config_)),
      rules_(rules_of(deployment_)),
      jobs_folder_(config_.state_dir + "/jobs"),
      spool_folder_(config_.state_dir + "/spool"),
      controller_address_(config_.controllers.front()),
      reconnect_timer_(loop, [this] { connect(); }),
      renewal_timer_(loop, [this] { announce_renewal(); }),
      trim_timer_(loop, return_freed_memory) {}

void NodeDaemon::offer_new_devices(std::string_view kind) {
  if (const Result<> offered = node_->refresh_gpus(); !offered) {
    spdlog::warn("cannot offer the {} that have changed: {}", kind, offered.error().message);
    return;
  }
  spdlog::info("the {} have changed", kind);
}

void NodeDaemon::configure_spools() {
  spools_->configure(config_.spool_days, {config_.spool_user_limit_bytes,
                                          config_.spool_total_limit_bytes, rules_.personal});
}

void NodeDaemon::reconfigure() {
  certificate_watch_->read_now(config_.tls);
  configure_spools();
  hooks_->reconfigure();
  node_->runtime().reconfigure(config_.spool_limit_bytes, config_.propagate_limits,
                               hooks_->runs_for_jobs() ? &*hooks_ : nullptr);
}

Result<> NodeDaemon::start(ConfigCheck<NodeConfig> check) {
  keep_freed_memory();
  RANKD_TRY(prepare_state_folder());
  if (connect_unix(config_.socket)) {
    return fail_as(ErrorKind::kBusy, "another daemon is already serving {}", config_.socket);
  }
  confinement_ = RANKD_TRY(JobConfinement::create(config_));
  // A job that exhausts the node's memory must not cost every job its daemon.
  if (!rules_.personal) std::ignore = write_file("/proc/self/oom_score_adj", "-1000");
  memory_.emplace(config_.state_dir);
  hooks_.emplace(loop_, config_, std::bind_front(&NodeDaemon::report_fault, this));
  spools_.emplace(
      loop_, spool_folder_, std::bind_front(&NodeDaemon::send_for, this, FairSender::kNobody),
      SpoolQuota::Callbacks{
          [this](JobId job, const Error& why) { node_->runtime().cut_output(job, why); },
          [this](JobId job) { node_->runtime().kill_shepherd(job); }});
  RANKD_TRY(start_node(RANKD_TRY(start_network())));
  RANKD_TRY(serve_clients());
  configure_spools();
  reload_.emplace(loop_, config_, check, [this](const NodeConfig& /*fresh*/) -> Task {
    return [this] { reconfigure(); };
  });
  RANKD_TRY(recover_jobs());
  if (config_.controllers.size() > 1) {
    choice_.emplace(loop_, *rpc_, config_.controllers, [this] { reconsider_controller(); });
  } else {
    connect();
  }
  return {};
}

Result<> NodeDaemon::prepare_state_folder() {
  // Users' shepherds must be able to pass through to their own folders.
  const mode_t passable = rules_.personal ? 0700 : 0711;
  lock_ = RANKD_TRY(lock_state_folder(config_.state_dir, passable));
  RANKD_TRY(make_directories(jobs_folder_, passable));
  RANKD_TRY(make_directories(spool_folder_, 0700));
  if (!rules_.personal) {
    for (const std::string& folder : {config_.state_dir, jobs_folder_})
      chmod(folder.c_str(), passable);
  }
  return {};
}

Result<uint16_t> NodeDaemon::start_network() {
  rpc_ = RANKD_TRY(Rpc::create(loop_, config_.tls));
  rpc_->revoke(memory_->revoked());
  certificate_watch_.emplace(loop_, *rpc_, config_.tls, [this] { announce_renewal(); });
  return rpc_->serve(config_.listen, Rpc::Traffic::kBulk,
                     std::bind_front(&NodeDaemon::accept_peer, this));
}

Result<> NodeDaemon::start_node(uint16_t port) {
  if (config_.offer_cores && config_.topology.empty()) {
    gpu_watch_.emplace(loop_, [this] { offer_new_devices("GPUs"); });
    nic_watch_.emplace(loop_, [this] { offer_new_devices("network cards"); });
  }
  node_.emplace(loop_,
                ControllerLink{.send = std::bind_front(&NodeDaemon::send, this),
                               .reset = [this] { lose_controller("it does not answer"); }},
                NodeHost::Callbacks{.on_welcome = [this] { handle_welcome(); },
                                    .on_packet = [this] { trim_timer_.start(kTrimDelay); },
                                    .on_peer_change = log_link_change,
                                    .may_take_jobs = [this] { return check_fitness(); },
                                    .on_fault = std::bind_front(&NodeDaemon::report_fault, this)});
  RANKD_TRY(node_->start(
      {.deployment = deployment_,
       .name = config_.name,
       .hardware = {.offers_cores = config_.offer_cores,
                    .topology_file = config_.topology,
                    .cgroup = confinement_->root()},
       .dialer = rpc_.get(),
       .address = fmt::format("{}:{}", config_.advertise, port),
       .runtime = {.shepherds = {.folder_root = jobs_folder_, .pam_service = config_.pam_service},
                   .spool_folder = spool_folder_,
                   .spool_limit_bytes = static_cast<uint64_t>(config_.spool_limit_bytes),
                   .propagated_limits = config_.propagate_limits,
                   .hooks = hooks_->runs_for_jobs() ? &*hooks_ : nullptr,
                   .confinement = confinement_.get(),
                   .spools = &spools_->quota()}}));
  if (config_.offer_cores) save_machine(machine_file(jobs_folder_));
  return {};
}

Result<> NodeDaemon::serve_clients() {
  RANKD_TRY(make_directories(config_.socket.substr(0, config_.socket.rfind('/') + 1), 0755));
  Fd listener = RANKD_TRY(listen_unix(config_.socket, rules_.personal ? 0600 : 0666));
  const auto for_user = [this](uid_t user, const wire::FromNode& message) {
    return send_for(user, message);
  };
  clients_.emplace(loop_, std::move(listener), rules_.personal,
                   LocalServer::Callbacks{for_user, std::bind_front(&NodeHost::route, &*node_),
                                          [this] { return check_certificate(); }});
  node_->serve(*clients_);
  return {};
}

Result<> NodeDaemon::recover_jobs() {
  NodeRuntime& runtime = node_->runtime();
  for (const std::string& problem : runtime.recover()) {
    spdlog::error("cannot take over a job, whose ranks will be reported as lost: {}", problem);
  }
  std::set<JobId> adopted;
  for (const wire::Launch* launch : runtime.launches()) {
    adopted.emplace(launch->job());
    confinement_->adopt(*launch);
  }
  if (hooks_->checks_health()) runtime.begin_check();
  return hooks_->start(adopted, [this] { node_->runtime().end_check(); });
}

void NodeDaemon::stop() {
  unlink(config_.socket.c_str());
  gpu_watch_.reset();
  nic_watch_.reset();
  node_.reset();
  hooks_.reset();
}

void NodeDaemon::accept_peer(const std::string& method, const RpcPeer& peer,
                             std::unique_ptr<RpcStream> stream) {
  if (method != kPeerMethod) {
    stream->finish(fail_as(ErrorKind::kUnsupported, "this is a rankd; the API is on rankctld"));
  } else if (peer.role != CertificateRole::kNode && peer.role != CertificateRole::kLogin) {
    stream->finish(fail_as(ErrorKind::kDenied, "a peer needs a node or login certificate"));
  } else {
    node_->accept_peer(std::move(stream));
  }
}

void NodeDaemon::reconsider_controller() {
  const ControllerChoice::Candidate* serving = choice_->serving();
  if (controller_ && serving != nullptr && serving->address != controller_address_ &&
      serving->epoch > epoch_) {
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
    const std::string reasons = choice_->reasons();
    clients_->controller_lost(reasons);
    log_outage(reasons);
    return;
  }
  fair_sender_.emplace(*controller_);
  controller_->listen(
      {.on_message = [this](std::string_view bytes) { handle_controller_message(bytes); },
       .on_close = [this](const std::string& why) { lose_controller(why); }});
  node_->link_opened(controller_address_);
}

void NodeDaemon::lose_controller(const std::string& why) {
  has_greeted_ = false;
  fair_sender_.reset();
  controller_.reset();
  spools_->link_closed();
  if (choice_) choice_->doubt(controller_address_, why);
  const std::string complaint = fmt::format("{}: {}", controller_address_, why);
  node_->link_closed(complaint);
  log_outage(complaint);
  reconnect_timer_.start(backoff_.next_with_jitter());
}

void NodeDaemon::handle_welcome() {
  backoff_.reset();
  last_complaint_.clear();
  spdlog::info("registered with {} as {}, at {}", controller_address_, config_.name,
               node_->address());
  notify_status("Registered with " + controller_address_);
  notify_ready();
}

void NodeDaemon::log_outage(const std::string& complaint) {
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
    lose_controller("another controller has taken over from it");
    return;
  }
  epoch_ = std::max(epoch_, message.epoch());
  memory_->numbers().raise(message.issued_ids());
  if (fair_sender_->handle_receipt(message.ping())) return;
  log_trace([&] { return trace_line(config_.name, message); });
  if (message.has_read_spool()) {
    spools_->handle_request(message.read_spool());
  } else if (message.has_fault_stored()) {
    memory_->forget_fault(message.fault_stored());
  } else if (message.has_revocations()) {
    memory_->add_revoked(message.revocations());
    rpc_->revoke(memory_->revoked());
  }
  node_->receive(std::move(message));
}

// The controller learns of a renewed certificate from a new link. The old link is kept until a
// trial call shows that a new one can be made: the controller's own certificate may have expired
// too.
void NodeDaemon::announce_renewal() {
  trial_call_.reset();
  if (announced_expiry_ns_ == rpc_->expiry().time_ns) return;
  renewal_timer_.start(kRenewalRetryGap);
  if (!node_->is_registered()) return;
  trial_call_ = rpc_->call_controller(controller_address_, kHealthMethod);
  trial_call_->listen({.on_message = [this](std::string_view /*bytes*/) {
    trial_call_.reset();
    if (!node_->is_registered()) return;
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
  if (message.has_unreachable()) log_unreachable(message.unreachable());
  if (message.has_hello()) {
    announced_expiry_ns_ = rpc_->expiry().time_ns;
    message.mutable_hello()->mutable_node()->set_certificate_expiry_ns(announced_expiry_ns_);
    *message.mutable_hello()->mutable_issued_ids() = memory_->numbers().highest();
    message.mutable_hello()->set_fault(memory_->fault());
    message.mutable_hello()->set_revocation_lists(memory_->revocation_lists());
    has_greeted_ = true;
  }
  const JobId job(message.has_rank_request() ? message.rank_request().job()
                                             : message.report().job());
  const std::optional<uid_t> owner = node_->runtime().owner_of(job);
  if (!owner) {
    controller_->send(message);
  } else if (!send_for(*owner, message)) {
    node_->runtime().refuse_rank_request(job, message.rank_request().rank_request().serial(),
                                         too_much_waiting());
  }
}

bool NodeDaemon::send_for(uid_t user, const wire::FromNode& message, Task on_sent) {
  return !fair_sender_ || fair_sender_->send(user, message, std::move(on_sent));
}

}  // namespace rankd
