#include "daemon/controller/controller_daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>

#include "lib/base/loop/frame.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"
#include "lib/model/job/trace.h"
#include "lib/net/certs/revocation.h"
#include "lib/service/daemon/daemon_log.h"

namespace rankd {
namespace {

// How long a new job's commit waits for its nodes' claims, so that it can have the plan too.
constexpr std::chrono::milliseconds kClaimTime(2);

}  // namespace

ControllerDaemon::ControllerDaemon(const Parts& parts, std::unique_ptr<Store> reader,
                                   std::unique_ptr<Store> writer)
    : parts_(parts),
      reader_(std::move(reader)),
      committer_(parts.loop, std::move(writer),
                 {parts.config.history_days * kDay, parts.config.history_jobs,
                  parts.config.history_events},
                 {.on_committed = std::bind_front(&ControllerDaemon::release, this),
                  .on_held =
                      [this](std::deque<Actions>& held, const Error& error) {
                        controller_->commit_failed(held, error);
                        flush_soon();
                      },
                  .on_attempt = std::bind_front(&ControllerDaemon::note_commit, this)}),
      api_(parts.loop, parts.config, *reader_,
           {.on_request =
                [this](uint64_t client, const Caller& caller, const wire::Request& request) {
                  if (committer_.failure()) {
                    answer({kApiLink, client}, make_refusal(*committer_.failure()));
                    return;
                  }
                  controller_->request(client, caller, request);
                  flush_soon();
                },
            .on_gone = [this](uint64_t client) { controller_->client_gone(client); }}),
      backups_(parts.loop, parts.config),
      marks_(parts.config.state_dir),
      heard_hosts_(parts.config.silence_limit_ms * kMillisecond),
      flush_timer_(parts.loop, [this] { flush(); }),
      deadline_(parts.loop, [this] {
        controller_->tick();
        flush();
      }) {
  if (!parts.config.personal) return;
  starters_.emplace(parts.loop, parts.config.state_dir + "/..", [this](const std::string& node) {
    controller_->lose_node(node, "its starter has exited");
    flush_soon();
  });
}

ControllerSettings ControllerDaemon::make_settings(const SiteLimits& limits) const {
  const ControllerConfig& config = parts_.config;
  const Rpc& rpc = parts_.rpc;
  const auto read_revocations = [&rpc](std::string_view pem) {
    return read_revocation_lists(
        pem, rpc.identity().authorities + "\n" + rpc.identity().holder.certificate);
  };
  return {.owner = config.personal ? std::optional(geteuid()) : std::nullopt,
          .allow_root = config.allow_root,
          .silence_limit_ns = config.silence_limit_ms * kMillisecond,
          .clock = SteadyDate(),
          .make_secret = [] { return random_hex(16); },
          .certificate_expiry_ns = [&rpc] { return rpc.expiry().time_ns; },
          .read_revocations = read_revocations,
          .allocations_only = config.allocations_only,
          .has_accounting_file = !config.accounting_file.empty(),
          .limits = limits};
}

Result<ControllerDaemon*> ControllerDaemon::start(const Parts& parts, const SiteLimits& limits,
                                                  std::unique_ptr<Store> reader,
                                                  std::unique_ptr<Store> writer) {
  StoredState state = RANKD_TRY(reader->load());
  auto* self = new ControllerDaemon(parts, std::move(reader), std::move(writer));
  spdlog::info("{} nodes and {} unfinished jobs are on record", state.nodes.size(),
               state.jobs.size());
  parts.rpc.revoke(state.revoked_certificates);
  if (!parts.config.accounting_file.empty()) {
    self->accounting_.emplace(parts.loop, parts.config.accounting_file,
                              std::move(state.unwritten_accounts),
                              std::bind_front(&ControllerDaemon::note_accounted, self));
  }
  wire::NumberMark stored;
  stored.set_job(state.last_job);
  stored.set_allocation(state.last_allocation);
  stored.set_time_ns(wall_ns());
  self->controller_ = RANKD_TRY(
      Controller::create(self->make_settings(limits), std::move(state), self->reader_.get()));
  self->controller_->take_mark(self->marks_.mark());
  self->marks_.raise(stored);
  parts.rpc.set_health(std::string(ApiService::descriptor().full_name()), true);
  self->flush();
  return self;
}

void ControllerDaemon::reconfigure(const SiteLimits& limits) {
  const ControllerConfig& config = parts_.config;
  committer_.set_retention(
      {config.history_days * kDay, config.history_jobs, config.history_events});
  // Without a file, the lines that are on their way still go to the last one.
  if (!config.accounting_file.empty() && accounting_) {
    accounting_->reopen(config.accounting_file);
  } else if (!config.accounting_file.empty()) {
    accounting_.emplace(parts_.loop, config.accounting_file, std::vector<wire::Account>(),
                        std::bind_front(&ControllerDaemon::note_accounted, this));
  }
  controller_->reconfigure(make_settings(limits));
  flush_soon();
}

void ControllerDaemon::accept_node(const RpcPeer& peer, std::unique_ptr<RpcStream> stream) {
  const LinkId link(++last_link_.value);
  controller_->link_opened(
      link, {.name = peer.name, .login = peer.role == CertificateRole::kLogin, .host = peer.host});
  stream->listen({.on_message =
                      [this, link, host = peer.host](std::string_view bytes) {
                        if (parts_.leadership != nullptr) heard_hosts_.hear(host);
                        take_from_node(link, bytes);
                      },
                  .on_close = [this, link](const std::string& /*why*/) { close_link(link); }});
  links_.emplace(link, NodeStream(std::move(stream)));
}

void ControllerDaemon::close_link(LinkId link) {
  const std::string node(controller_->node_name(link));
  links_.erase(link);
  controller_->link_closed(link);
  if (starters_ && !node.empty()) starters_->node_left(node);
  flush_soon();
}

void ControllerDaemon::take_from_node(LinkId link, std::string_view bytes) {
  // A report has two small objects for each rank.
  alignas(std::max_align_t) std::array<char, 32 << 10> room;
  google::protobuf::Arena arena(room.data(), room.size());
  auto& message = *wire::FromNode::default_instance().New(&arena);
  if (!decode_message(message, bytes)) return;
  if (message.has_client_request() && committer_.failure()) {
    answer({link, message.client_request().client()}, make_refusal(*committer_.failure()));
    return;
  }
  log_trace([&] { return trace_line(controller_->node_name(link), message); });
  if (message.hello().takes_batches()) links_.at(link).stream.allow_batches();
  if (starters_ && message.has_hello()) starters_->node_returned(message.hello().node().name());
  const bool is_ping = message.has_ping();
  const int64_t batching_delay_ns = controller_->batching_delay_ns(message);
  controller_->receive(link, message);
  if (is_ping) {
    // A delay would count as an error of the node's clock.
    for (const Actions::Message& echo : controller_->take_urgent()) send(echo);
  } else if (batching_delay_ns > 0) {
    flush_timer_.start_unless_running(std::chrono::milliseconds(batching_delay_ns / kMillisecond));
  } else {
    flush_soon();
  }
}

void ControllerDaemon::note_commit(int64_t duration_ns, bool succeeded) {
  if (parts_.metrics != nullptr) parts_.metrics->count_commit(duration_ns, succeeded);
  if (std::exchange(healthy_, succeeded) != succeeded) {
    parts_.rpc.set_health(std::string(ApiService::descriptor().full_name()), succeeded);
  }
}

void ControllerDaemon::note_accounted(std::vector<JobId> jobs) {
  committer_.add({.changes = {.accounted_jobs = std::move(jobs)}});
}

// What arrives in one turn of the loop shares a commit.
void ControllerDaemon::flush_soon() {
  if (std::exchange(flush_posted_, true)) return;
  parts_.loop.post([this] {
    flush_posted_ = false;
    if (!controller_->expects_plan()) {
      flush();
      return;
    }
    for (const Actions::Message& message : controller_->take_urgent()) send(message);
    flush_timer_.start_unless_running(kClaimTime);
  });
}

void ControllerDaemon::flush() {
  flush_timer_.stop();
  Actions actions = controller_->take_actions();
  for (const std::string& line : actions.log) spdlog::info("{}", line);
  for (const PackedEvent& event : actions.changes.events)
    log_trace([&] { return trace_line(event.unpack()); });
  for (const Actions::Message& message : actions.urgent) send(message);
  for (const auto& [client, request] : actions.backups) {
    Result<wire::BackupPiece> piece = backups_.read(request);
    wire::Reply reply = piece ? wire::Reply() : make_refusal(piece.error());
    if (piece) *reply.mutable_backup() = *std::move(piece);
    answer(client, std::move(reply));
  }
  for (const LinkId link : actions.dropped) links_.erase(link);
  committer_.add(std::move(actions));
  deadline_.start(std::chrono::milliseconds(controller_->time_to_deadline_ns() / kMillisecond + 1));
}

void ControllerDaemon::release(const Actions& committed) {
  const Changes& changes = committed.changes;
  raise_mark(changes);
  const std::vector<Actions::Message>& messages = committed.messages;
  for (size_t at = 0; at < messages.size(); ++at)
    send(messages[at], at + 1 < messages.size() && messages[at + 1].first == messages[at].first);
  parts_.rpc.revoke(changes.revoked_certificates);
  if (!changes.cluster_events.empty() || changes.number_floor) api_.note_cluster_events();
  for (const JobAccount& account : changes.accounts) {
    if (account.line) accounting_->add(*account.line);
  }
  if (parts_.metrics != nullptr) {
    parts_.metrics->count_ends(changes);
    parts_.metrics->count_waits(controller_->waits_ns(changes));
  }
  controller_->archived(changes.ended_jobs);
}

// Only what is committed counts, or a crash would look like the loss of the store.
void ControllerDaemon::raise_mark(const Changes& committed) {
  wire::NumberMark mark = committed.number_floor.value_or(wire::NumberMark());
  for (const wire::JobHeader& header : committed.new_jobs)
    mark.set_job(std::max(mark.job(), header.job()));
  for (const wire::StoredAllocation& stored : committed.allocations)
    mark.set_allocation(std::max(mark.allocation(), stored.allocation().id()));
  mark.set_time_ns(wall_ns());
  if (marks_.raise(mark)) ++mark_changes_;
}

void ControllerDaemon::send(const Actions::Message& message, bool more_follow) {
  if (parts_.leadership != nullptr) parts_.leadership->check();
  const auto& [id, content] = message;
  if (id == kApiLink) {
    api_.deliver(content.client_reply().client(), content.client_reply().reply());
    return;
  }
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  Link& link = found->second;
  log_trace([&] { return trace_line(controller_->node_name(message.first), message.second); });
  if (content.has_refusal()) {
    link.stream.refuse(error_of(content.refusal()));
    links_.erase(found);
    return;
  }
  // A parser merges what is appended.
  wire::ToNode stamp;
  stamp.set_epoch(parts_.epoch);
  if (std::exchange(link.mark_told, mark_changes_) != mark_changes_)
    *stamp.mutable_mark() = marks_.mark();
  std::string bytes = controller_->serialize(content);
  // This fails only for a message above 2 GiB.
  std::ignore = stamp.AppendToString(&bytes);
  link.stream.send(std::move(bytes), more_follow);
}

void ControllerDaemon::answer(ClientId client, wire::Reply reply) {
  Actions actions;
  actions.reply(client, std::move(reply));
  send(actions.messages.front());
}

}  // namespace rankd
