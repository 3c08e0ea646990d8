#include "daemon/controller/controller_daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "lib/base/loop/frame.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"
#include "lib/base/os/users.h"
#include "lib/controller/logic/audit.h"
#include "lib/model/deployment/deployment.h"
#include "lib/model/job/trace.h"
#include "lib/model/job/user.h"
#include "lib/service/daemon/daemon_log.h"

namespace rankd {
namespace {

// How long a new job's commit waits for its nodes' claims or for cores, so that it can have the
// plan too.
constexpr std::chrono::milliseconds kClaimTime(8);
// A node that is running connects again within a second.
constexpr int64_t kLongestRollCallMs = 3000;

std::set<std::string> node_names(const StoredState& state) {
  std::set<std::string> names;
  for (const wire::StoredNode& node : state.nodes) names.insert(node.description().name());
  return names;
}

// Release 0.1 stored only the name and the uid of an allocation's user.
void add_missing_owners(std::vector<wire::StoredAllocation>& allocations) {
  for (wire::StoredAllocation& stored : allocations) {
    if (stored.has_owner()) continue;
    const std::string& name = stored.allocation().user();
    if (const Result<Credentials> user = find_user(name); user && user->uid == stored.uid())
      *stored.mutable_owner() = make_user(*user, name);
  }
}

}  // namespace

ControllerDaemon::ControllerDaemon(const Parts& parts, StoredState& state,
                                   std::unique_ptr<Store> reader, std::unique_ptr<Store> writer)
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
           {.on_request = std::bind_front(&ControllerDaemon::handle_api_request, this),
            .on_gone = [this](uint64_t client) { controller_->client_gone(client); }}),
      backups_(parts.loop, parts.config),
      revocations_(parts.rpc, parts.config.state_dir, state),
      issued_ids_(parts.config.state_dir, state, parts.rpc.identity()),
      is_unnamed_(state.cluster.empty()),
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

ControllerSettings ControllerDaemon::make_settings(const SiteLimits& limits) {
  const ControllerConfig& config = parts_.config;
  const Rpc& rpc = parts_.rpc;
  const DeploymentRules rules = rules_of({.mode = Deployment::mode_of_daemon(config.personal)});
  return {.owner = rules.personal ? std::optional(geteuid()) : std::nullopt,
          .allow_root = config.allow_root,
          .silence_limit_ns = config.silence_limit_ms * kMillisecond,
          .clock = SteadyDate(),
          .make_secret = [] { return random_hex(16); },
          .certificate_expiry_ns = [&rpc] { return rpc.expiry().time_ns; },
          .read_revocations = std::bind_front(&RevocationKeeper::read, &revocations_),
          .allocations_only = config.allocations_only,
          .has_accounting_file = !config.accounting_file.empty(),
          .limits = limits};
}

Result<ControllerDaemon*> ControllerDaemon::start(const Parts& parts, const SiteLimits& limits,
                                                  std::unique_ptr<Store> reader,
                                                  std::unique_ptr<Store> writer) {
  const Result<> upgraded = writer->upgrade();
  StoredState state = RANKD_TRY(reader->load());
  if (!upgraded) {
    spdlog::warn("older jobs keep their environments until `rankctl erase-environments`: {}",
                 upgraded.error().message);
  }
  auto* self = new ControllerDaemon(parts, state, std::move(reader), std::move(writer));
  spdlog::info("{} nodes and {} unfinished jobs are on record", state.nodes.size(),
               state.jobs.size());
  if (state.backup) {
    self->roll_call_.open(
        node_names(state),
        std::chrono::milliseconds(std::min(kLongestRollCallMs, parts.config.silence_limit_ms / 4)));
  }
  if (!parts.config.accounting_file.empty()) self->open_accounting_file(state);
  add_missing_owners(state.allocations);
  self->controller_ = RANKD_TRY(
      Controller::create(self->make_settings(limits), std::move(state), self->reader_.get()));
  self->controller_->handle_issued_ids(self->issued_ids_.remembered());
  parts.rpc.set_health(std::string(ApiService::descriptor().full_name()), true);
  self->flush();
  return self;
}

void ControllerDaemon::open_accounting_file(const StoredState& state) {
  accounting_.emplace(
      parts_.loop, parts_.config.accounting_file, parts_.epoch, state,
      AccountingFile::Callbacks{
          [this](Changes changes) { committer_.add({.changes = std::move(changes)}); },
          [this]() -> Result<std::vector<UnwrittenAccount>> {
            return RANKD_TRY(reader_->load()).unwritten_accounts;
          }});
}

void ControllerDaemon::reconfigure(const SiteLimits& limits) {
  const ControllerConfig& config = parts_.config;
  committer_.set_retention(
      {config.history_days * kDay, config.history_jobs, config.history_events});
  // Without a file, the lines that are on their way still go to the last one.
  if (!config.accounting_file.empty() && accounting_) {
    accounting_->reopen(config.accounting_file);
  } else if (!config.accounting_file.empty()) {
    open_accounting_file(StoredState());
  }
  controller_->reconfigure(make_settings(limits));
  flush_soon();
}

void ControllerDaemon::add_revocations(Actions& actions) {
  const std::optional<std::vector<std::string>> unstored = revocations_.drain_changes();
  if (!unstored) return;
  std::ranges::copy(*unstored, std::back_inserter(actions.changes.revoked_certificates));
  for (const auto& [id, link] : links_) {
    if (controller_->node_name(id).empty()) continue;
    actions.send(id).mutable_revocations()->mutable_certificates()->Add(unstored->begin(),
                                                                        unstored->end());
  }
}

void ControllerDaemon::accept_caller(const std::string& method, const RpcPeer& peer,
                                     std::unique_ptr<RpcStream> stream) {
  if (roll_call_.is_open()) {
    stream->finish(
        fail_as(ErrorKind::kUnavailable, "the controller waits for its nodes after a restore"));
    return;
  }
  api_.accept(method, peer, std::move(stream));
}

void ControllerDaemon::handle_api_request(uint64_t client, const Caller& caller,
                                          const wire::Request& request) {
  const ClientId id{kApiLink, client};
  const auto handle = [this, id](const Result<>& writable, const Caller& who,
                                 const wire::Request& what) {
    if (!writable) {
      answer(id, make_refusal(writable.error()));
      return;
    }
    controller_->request(id.serial, who, what);
    flush_soon();
  };
  if (gate_.must_wait(id, request)) {
    gate_.enqueue(id, [handle, caller, request](const Result<>& writable) {
      handle(writable, caller, request);
    });
  } else {
    handle(committer_.failure() ? Failure(*committer_.failure()) : Result<>(), caller, request);
  }
}

void ControllerDaemon::accept_node(const RpcPeer& peer, std::unique_ptr<RpcStream> stream) {
  const LinkId link(++last_link_.value);
  controller_->link_opened(
      link, {.name = peer.name, .login = peer.role == CertificateRole::kLogin, .host = peer.host});
  stream->listen({.on_message =
                      [this, link, host = peer.host](std::string_view bytes) {
                        if (parts_.leadership != nullptr) heard_hosts_.hear(host);
                        handle_node_message(link, bytes);
                      },
                  .on_close = [this, link](const std::string& /*why*/) { close_link(link); }});
  links_.emplace(link, Link{NodeStream(std::move(stream)), peer.name});
}

void ControllerDaemon::close_link(LinkId link) {
  const std::string node(controller_->node_name(link));
  links_.erase(link);
  controller_->link_closed(link);
  if (starters_ && !node.empty()) starters_->node_left(node);
  flush_soon();
}

void ControllerDaemon::handle_node_message(LinkId link, std::string_view bytes) {
  // A report has two small objects for each rank.
  alignas(std::max_align_t) std::array<char, 32 << 10> room;
  google::protobuf::Arena arena(room.data(), room.size());
  auto& message = *wire::FromNode::default_instance().New(&arena);
  if (!decode_message(message, bytes)) return;
  if (message.has_hello())
    controller_->restore_revoked(revocations_.recover(message.hello().revocation_lists()));
  if (roll_call_.is_open() && !message.has_ping()) {
    await_roll_call(link, message.hello(), bytes);
    return;
  }
  if (hold_at_gate(link, message)) return;
  if (message.has_client_request() && committer_.failure()) {
    answer({link, message.client_request().client()}, make_refusal(*committer_.failure()));
    return;
  }
  log_trace([&] { return trace_line(controller_->node_name(link), message); });
  if (starters_ && message.has_hello()) starters_->node_returned(message.hello().node().name());
  if (message.has_hello()) check_issued_ids_of(*message.mutable_hello());
  const bool is_ping = message.has_ping();
  const int64_t batching_delay_ns = controller_->batching_delay_ns(message);
  controller_->receive(link, message);
  if (is_ping) {
    // A delay would count as an error of the node's clock.
    for (const Actions::Message& echo : controller_->drain_urgent()) send(echo);
  } else if (batching_delay_ns > 0) {
    flush_timer_.start_unless_running(std::chrono::milliseconds(batching_delay_ns / kMillisecond));
  } else {
    flush_soon();
  }
}

void ControllerDaemon::await_roll_call(LinkId link, const wire::Hello& hello,
                                       std::string_view bytes) {
  const std::string& holder = links_.at(link).holder;
  // The nodes of a personal cluster may share a certificate.
  roll_call_.note_answer(holder == "*" ? hello.node().name() : holder);
  roll_call_.defer([this, link, copy = std::string(bytes)] {
    if (links_.contains(link)) handle_node_message(link, copy);
  });
}

// The controller must see the node's highest issued ids before its Hello, so that it doubts the
// node's jobs before it reconciles them.
void ControllerDaemon::check_issued_ids_of(wire::Hello& hello) {
  const wire::IssuedIds ids = std::exchange(*hello.mutable_issued_ids(), {});
  if (issued_ids_.believes(ids)) {
    controller_->handle_issued_ids(ids);
  } else if (!ids.cluster().empty()) {
    spdlog::info("{} has the numbers of another cluster, which are ignored",
                 for_log(hello.node().name()));
  }
}

// Returns whether the gate has taken the message. A client's exit stays behind its requests.
bool ControllerDaemon::hold_at_gate(LinkId link, const wire::FromNode& message) {
  if (!message.has_client_request() && !message.has_client_gone()) return false;
  const ClientId client{
      link, message.has_client_gone() ? message.client_gone() : message.client_request().client()};
  if (!gate_.must_wait(client, message.client_request().request())) return false;
  gate_.enqueue(client, [this, client, copy = message](const Result<>& writable) mutable {
    if (!writable && copy.has_client_request()) {
      answer(client, make_refusal(writable.error()));
      return;
    }
    log_trace([&] { return trace_line(controller_->node_name(client.link), copy); });
    controller_->receive(client.link, copy);
    flush_soon();
  });
  return true;
}

void ControllerDaemon::note_commit(int64_t duration_ns, bool succeeded) {
  if (parts_.metrics != nullptr) parts_.metrics->count_commit(duration_ns, succeeded);
  if (std::exchange(healthy_, succeeded) != succeeded) {
    parts_.rpc.set_health(std::string(ApiService::descriptor().full_name()), succeeded);
  }
}

void ControllerDaemon::erase_environments(ClientId client) {
  eraser_.erase_old([this, client](const Result<uint64_t>& jobs) {
    controller_->history_changed();
    wire::Reply reply = jobs ? wire::Reply() : make_refusal(jobs.error());
    if (jobs) reply.set_erased_environments(*jobs);
    answer(client, std::move(reply));
  });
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
    for (const Actions::Message& message : controller_->drain_urgent()) send(message);
    flush_timer_.start_unless_running(kClaimTime);
  });
}

void ControllerDaemon::flush() {
  flush_timer_.stop();
  Actions actions = controller_->drain_actions();
  if (std::exchange(is_unnamed_, false)) actions.changes.cluster = issued_ids_.cluster();
  add_revocations(actions);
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
  for (const ClientId client : actions.erasures) erase_environments(client);
  for (const LinkId link : actions.dropped) links_.erase(link);
  committer_.add(std::move(actions));
  deadline_.start(std::chrono::milliseconds(controller_->time_to_deadline_ns() / kMillisecond + 1));
}

void ControllerDaemon::release(const Actions& committed) {
  const Changes& changes = committed.changes;
  if (issued_ids_.raise(changes)) ++id_changes_;
  const std::vector<Actions::Message>& messages = committed.messages;
  for (size_t at = 0; at < messages.size(); ++at)
    send(messages[at], at + 1 < messages.size() && messages[at + 1].first == messages[at].first);
  parts_.rpc.revoke(changes.revoked_certificates);
  if (!changes.cluster_events.empty() || changes.number_floor) api_.note_cluster_events();
  for (const JobAccount& account : changes.accounts) {
    if (account.line) accounting_->add(*account.line);
  }
  if (!changes.account_claims.empty()) accounting_->note_claims_committed();
  if (!changes.ended_jobs.empty()) eraser_.note_ends();
  if (parts_.metrics != nullptr) {
    parts_.metrics->count_ends(changes);
    parts_.metrics->count_waits(controller_->waits_ns(changes));
  }
  controller_->archived(changes.ended_jobs);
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
  link.is_welcomed |= content.has_welcome();
  if (link.is_welcomed && std::exchange(link.id_changes_told, id_changes_) != id_changes_)
    *stamp.mutable_issued_ids() = issued_ids_.highest();
  if (content.has_revocations()) stamp.mutable_revocations()->set_lists(revocations_.lists());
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
