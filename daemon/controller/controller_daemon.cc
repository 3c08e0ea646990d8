#include "daemon/controller/controller_daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>

#include "lib/base/text.h"
#include "lib/job/trace.h"
#include "lib/loop/frame.h"
#include "lib/os/clock.h"
#include "lib/os/files.h"
#include "lib/os/process.h"
#include "lib/service/daemon_log.h"
#include "lib/service/daemon_main.h"
#include "lib/store/sqlite_store.h"

namespace rankd {

ControllerDaemon::ControllerDaemon(Loop& loop, const ControllerConfig& config, Fd lock,
                                   std::unique_ptr<Store> reader, std::unique_ptr<Store> writer)
    : loop_(loop),
      lock_(std::move(lock)),
      reader_(std::move(reader)),
      committer_(loop, std::move(writer),
                 {config.history_days * 24 * 3600 * kSecond, config.history_jobs},
                 {.on_committed = std::bind_front(&ControllerDaemon::release, this),
                  .on_held =
                      [this](std::deque<Actions>& held, const Error& error) {
                        controller_->commit_failed(held, error);
                        flush_soon();
                      },
                  .on_attempt = std::bind_front(&ControllerDaemon::note_commit, this)}),
      api_(loop, config.personal,
           {.on_request =
                [this](uint64_t client, const Caller& caller, const wire::Request& request) {
                  if (committer_.failure()) {
                    refuse_client({kApiLink, client}, *committer_.failure());
                    return;
                  }
                  controller_->request(client, caller, request);
                  flush_soon();
                },
            .on_gone = [this](uint64_t client) { controller_->client_gone(client); }}),
      flush_timer_(loop, [this] { flush(); }),
      deadline_(loop, [this] {
        controller_->tick();
        flush();
      }) {}

Result<> ControllerDaemon::start(Loop& loop, const ControllerConfig& config) {
  Fd lock = RANKD_TRY(lock_state_folder(config.state_dir, 0700));
  const std::string path = config.state_dir + "/rankctld.db";
  std::unique_ptr<Store> writer = RANKD_TRY(open_sqlite_store(path));
  std::unique_ptr<Store> reader = RANKD_TRY(open_sqlite_store(path));
  StoredState state = RANKD_TRY(reader->load());
  // It is never destroyed, even if it fails to start: see Rpc.
  auto* self =
      new ControllerDaemon(loop, config, std::move(lock), std::move(reader), std::move(writer));

  spdlog::info("{} nodes and {} unfinished jobs are on record", state.nodes.size(),
               state.jobs.size());
  ControllerSettings settings{
      .allow_root = config.allow_root,
      .silence_limit_ns = config.silence_limit_ms * kMillisecond,
      .clock = SteadyDate(),
      .make_secret = [] { return random_hex(16); },
      .certificate_expiry_ns = [self] { return self->rpc_->expiry().time_ns; }};
  if (config.personal) settings.owner = geteuid();
  self->controller_ =
      RANKD_TRY(Controller::create(settings, std::move(state), self->reader_.get()));

  self->rpc_ = RANKD_TRY(Rpc::create(loop, config.tls));
  if (!config.metrics_listen.empty()) {
#if RANKD_HAS_METRICS
    self->metrics_ = RANKD_TRY(
        Metrics::serve(loop, config.metrics_listen, [self] { return self->controller_->stats(); }));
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
  const uint16_t port = RANKD_TRY(self->rpc_->serve(
      config.listen, Rpc::Traffic::kControl,
      [self](const std::string& method, const RpcPeer& peer, std::unique_ptr<RpcStream> stream) {
        if (method == kControlMethod) {
          self->accept_node(peer, std::move(stream));
#if RANKD_HAS_REFLECTION
        } else if (ReflectionService::serves(method)) {
          self->reflection_.accept(std::move(stream));
#endif
        } else {
          self->api_.accept(method, peer, std::move(stream));
        }
      }));
  self->rpc_->set_health(std::string(ApiService::descriptor().full_name()), true);
  const std::string address = fmt::format("{}:{}", parse_address(config.listen)->host, port);
  // A full disk must not keep the controller from starting and saying so.
  const std::string address_file = config.state_dir + "/address";
  if (read_file(address_file).value_or("") != address + "\n") {
    RANKD_TRY(replace_file(address_file, address + "\n", 0644));
  }
  spdlog::info("listening on {}", address);
  self->flush();
  return {};
}

void ControllerDaemon::accept_node(const RpcPeer& peer, std::unique_ptr<RpcStream> stream) {
  if (peer.role != CertificateRole::kNode && peer.role != CertificateRole::kLogin) {
    spdlog::warn("refused {}, which has no node or login certificate", peer.host);
    stream->finish(fail_as(ErrorKind::kDenied, "a node needs a node or login certificate"));
    return;
  }
  const LinkId link(++last_link_.value);
  controller_->link_opened(
      link, {.name = peer.name, .login = peer.role == CertificateRole::kLogin, .host = peer.host});
  stream->listen(
      {.on_message = [this, link](std::string_view bytes) { take_from_node(link, bytes); },
       .on_close =
           [this, link](const std::string& /*why*/) {
             links_.erase(link);
             controller_->link_closed(link);
             flush_soon();
           }});
  links_[link] = std::move(stream);
}

void ControllerDaemon::take_from_node(LinkId link, std::string_view bytes) {
  // A report has two small objects for each rank.
  alignas(std::max_align_t) std::array<char, 32 << 10> room;
  google::protobuf::Arena arena(room.data(), room.size());
  auto& message = *wire::FromNode::default_instance().New(&arena);
  if (!decode_message(message, bytes)) return;
  if (message.has_client_request() && committer_.failure()) {
    refuse_client({link, message.client_request().client()}, *committer_.failure());
    return;
  }
  log_trace([&] { return trace_line(controller_->node_name(link), message); });
  const bool is_ping = message.has_ping();
  const int64_t batching_delay_ns = controller_->batching_delay_ns(message);
  controller_->receive(link, message);
  if (is_ping) {
    // A delay would count as an error of the node's clock.
    for (const Actions::Message& answer : controller_->take_urgent()) send(answer);
  } else if (batching_delay_ns > 0) {
    flush_timer_.start_unless_running(std::chrono::milliseconds(batching_delay_ns / kMillisecond));
  } else {
    flush_soon();
  }
}

void ControllerDaemon::note_commit(int64_t duration_ns, bool succeeded) {
  if (metrics_) metrics_->count_commit(duration_ns, succeeded);
  if (std::exchange(healthy_, succeeded) != succeeded) {
    rpc_->set_health(std::string(ApiService::descriptor().full_name()), succeeded);
  }
}

// What arrives in one turn of the loop shares a commit.
void ControllerDaemon::flush_soon() {
  if (std::exchange(flush_posted_, true)) return;
  loop_.post([this] {
    flush_posted_ = false;
    flush();
  });
}

void ControllerDaemon::flush() {
  Actions actions = controller_->take_actions();
  for (const std::string& line : actions.log) spdlog::info("{}", line);
  for (const PackedEvent& event : actions.changes.events)
    log_trace([&] { return trace_line(event.unpack()); });
  for (const v1::JobSummary& job : actions.changes.ended_jobs) {
    spdlog::info("job {} of {} ended with exit code {}", job.job(), job.user(), job.exit_code());
  }
  for (const Actions::Message& message : actions.urgent) send(message);
  for (const LinkId link : actions.dropped) links_.erase(link);
  committer_.add(std::move(actions));
  deadline_.start(std::chrono::milliseconds(controller_->time_to_deadline_ns() / kMillisecond + 1));
}

void ControllerDaemon::release(Actions committed) {
  for (const Actions::Message& message : committed.messages) send(message);
  if (metrics_) metrics_->count_ends(committed.changes);
  controller_->archived(committed.changes.ended_jobs);
}

void ControllerDaemon::send(const Actions::Message& message) {
  const auto& [link, content] = message;
  if (link == kApiLink) {
    api_.deliver(content.client_reply().client(), content.client_reply().reply());
  } else if (const auto found = links_.find(link); found != links_.end()) {
    log_trace([&] { return trace_line(controller_->node_name(message.first), message.second); });
    if (!content.has_refusal()) {
      found->second->send_bytes(controller_->serialize(content));
      return;
    }
    found->second->finish(Failure(error_of(content.refusal())));
    links_.erase(found);
  }
}

void ControllerDaemon::refuse_client(ClientId client, const Error& error) {
  Actions actions;
  actions.reply(client, make_refusal(error));
  send(actions.messages.front());
}

}  // namespace rankd
