#include "daemon/controller/controller_server.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <unordered_set>

#include "daemon/controller/site_limits.h"
#include "daemon/controller/store_access.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/controller/store/sql_store.h"
#include "lib/model/job/refusal.h"
#include "lib/service/daemon/daemon_main.h"

namespace rankd {

ControllerServer::ControllerServer(Loop& loop, ControllerConfig config, char** argv)
    : loop_(loop),
      config_(std::move(config)),
      program_(sibling_program("rankctld")),
      argv_(argv),
      host_count_timer_(loop, [this] { count_connected_hosts(); }) {}

Result<> ControllerServer::start(Loop& loop, const ControllerConfig& config,
                                 ConfigCheck<ControllerConfig> check, char** argv) {
  // It is never destroyed, even if it fails to start: see Rpc.
  auto* self = new ControllerServer(loop, config, argv);
  self->state_folder_lock_ = RANKD_TRY(lock_state_folder(config.state_dir, 0700));
  self->limits_ = RANKD_TRY(resolve_limits(config.limits));
  self->rpc_ = RANKD_TRY(Rpc::create(loop, config.tls));
  if (!config.metrics_listen.empty()) {
#if RANKD_HAS_METRICS
    self->metrics_ = RANKD_TRY(Metrics::serve(loop, config.metrics_listen, [self] {
      return self->serving_ == nullptr ? std::nullopt : std::optional(self->serving_->stats());
    }));
#else
    return fail_as(ErrorKind::kUnsupported,
                   "this rankctld was built without prometheus-cpp; remove metrics_listen");
#endif
  }
  const auto publish_expiry = [self] {
    if (self->metrics_) self->metrics_->set_certificate_expiry(self->rpc_->expiry().time_ns);
  };
  publish_expiry();
  self->certificate_watch_.emplace(loop, *self->rpc_, config.tls, publish_expiry);
  self->reload_.emplace(loop, self->config_, check,
                        std::bind_front(&ControllerServer::prepare_reload, self));

  self->rpc_->set_health(std::string(ApiService::descriptor().full_name()), false);
  if (config.database.empty()) RANKD_TRY(self->begin_serving(0));
  RANKD_TRY(self->listen());
  if (config.database.empty()) return {};
  self->standby_duties_.emplace(loop, config, *self->rpc_,
                                [self] { return self->serving_ != nullptr; });
  self->leadership_.emplace(
      loop, postgres_options(config),
      Leadership::Callbacks{std::bind_front(&ControllerServer::stand_by, self),
                            [self] { self->take_over(); },
                            [self](const Error& why) { self->step_down(why); }});
  self->host_count_timer_.repeat(std::chrono::milliseconds(250));
  return {};
}

Result<Task> ControllerServer::prepare_reload(const ControllerConfig& fresh) {
  SiteLimits limits = RANKD_TRY(resolve_limits(fresh.limits));
  return [this, limits = std::move(limits)] {
    limits_ = limits;
    certificate_watch_->read_now(config_.tls);
    if (serving_ != nullptr) serving_->reconfigure(limits_);
  };
}

Result<> ControllerServer::listen() {
  const uint16_t port = RANKD_TRY(rpc_->serve(config_.listen, Rpc::Traffic::kControl,
                                              std::bind_front(&ControllerServer::accept, this)));
  const std::string address = fmt::format("{}:{}", parse_address(config_.listen)->host, port);
  // A full disk must not keep the controller from starting and saying so.
  const std::string address_file = config_.state_dir + "/address";
  if (read_file(address_file).value_or("") != address + "\n") {
    RANKD_TRY(replace_file(address_file, address + "\n", 0644));
  }
  spdlog::info("listening on {}", address);
  return {};
}

Result<> ControllerServer::begin_serving(uint64_t epoch) {
  const auto on_lost = [this](const Error& why) { step_down(why); };
  std::unique_ptr<Store> writer = make_store(RANKD_TRY(open_database(config_, epoch, on_lost)));
  std::unique_ptr<Store> reader = make_store(RANKD_TRY(open_database(config_, epoch, on_lost)));
  const Leadership* leadership = leadership_ ? &*leadership_ : nullptr;
  serving_ =
      RANKD_TRY(ControllerDaemon::start({loop_, config_, *rpc_, metrics_.get(), leadership, epoch},
                                        limits_, std::move(reader), std::move(writer)));
  epoch_ = epoch;
  return {};
}

// Hosts count, and not connections, so that no one node can cause a takeover.
void ControllerServer::count_connected_hosts() {
  if (serving_ != nullptr) {
    if (const std::optional<size_t> hosts = serving_->count_heard_hosts())
      leadership_->set_served_hosts(*hosts);
    return;
  }
  std::unordered_set<std::string_view> hosts;
  for (const auto& [key, node] : waiting_nodes_) hosts.insert(node.host);
  leadership_->set_waiting_hosts(hosts.size());
}

void ControllerServer::take_over() {
  leadership_->check();
  const Result<uint64_t> epoch = begin_epoch(postgres_options(config_));
  const Result<> begun = epoch ? begin_serving(*epoch) : Failure(epoch.error());
  if (!begun && begun.error().kind == ErrorKind::kUnavailable) {
    // A server that has room for only one more connection would otherwise make this spin.
    sleep(1);
    step_down(begun.error());
  }
  if (!begun) {
    spdlog::error("{}", begun.error().message);
    std::quick_exit(1);
  }
  spdlog::info("this controller now serves, in epoch {}", epoch_);
  notify_status("Serving");
  for (const auto& [key, node] : waiting_nodes_) tell_role(*node.stream);
}

void ControllerServer::stand_by(const std::string& why) {
  standby_reason_ = why;
  spdlog::info("this controller does not serve: {}", why);
  notify_status("Not serving: " + why);
  for (const auto& [key, node] : waiting_nodes_) tell_role(*node.stream);
}

void ControllerServer::step_down(const Error& why) const {
  spdlog::warn("this controller stops serving, and starts again: {}", why.message);
  // A handler would not outlast the exec, and the new process reads the file in any case.
  std::signal(SIGHUP, SIG_IGN);
  replace_process(program_, argv_);
  std::quick_exit(1);
}

void ControllerServer::tell_role(RpcStream& node) const {
  wire::ToNode message;
  message.set_epoch(epoch_);
  if (serving_ != nullptr) {
    message.mutable_welcome();
  } else {
    *message.mutable_refusal() = make_refusal({ErrorKind::kUnavailable, standby_reason_}).refusal();
  }
  node.send(message);
}

void ControllerServer::accept(const std::string& method, const RpcPeer& peer,
                              std::unique_ptr<RpcStream> stream) {
  const bool is_node = peer.role == CertificateRole::kNode || peer.role == CertificateRole::kLogin;
  if ((method == kControlMethod || method == kAwaitMethod) && !is_node) {
    spdlog::warn("refused {}, which has no node or login certificate", peer.host);
    stream->finish(fail_as(ErrorKind::kDenied, "a node needs a node or login certificate"));
  } else if (method == kAwaitMethod) {
    RpcStream* key = stream.get();
    stream->listen(
        {.on_message = [](std::string_view /*bytes*/) {},
         .on_close = [this, key](const std::string& /*why*/) { waiting_nodes_.erase(key); }});
    tell_role(*stream);
    waiting_nodes_[key] = {std::move(stream), peer.host};
#if RANKD_HAS_REFLECTION
  } else if (ReflectionService::serves(method)) {
    reflection_.accept(std::move(stream));
#endif
  } else if (serving_ == nullptr) {
    stream->finish(
        fail_as(ErrorKind::kUnavailable, "the controller does not serve: {}", standby_reason_));
  } else if (method == kControlMethod) {
    serving_->accept_node(peer, std::move(stream));
  } else {
    serving_->accept_caller(method, peer, std::move(stream));
  }
}

}  // namespace rankd
