#include "lib/controller/logic/controller.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/controller/logic/accounts.h"
#include "lib/controller/logic/audit.h"
#include "lib/controller/logic/cluster_events.h"
#include "lib/controller/logic/orders.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/peer_versions.h"
#include "lib/model/job/request_properties.h"
#include "lib/model/job/tree.h"

namespace rankd {

Controller::Controller(ControllerSettings settings, uint64_t last_job, Store* store)
    : settings_(std::move(settings)),
      now_ns_(settings_.clock()),
      queue_(nodes_, ledger_, deadlines_, allocations_, jobs_, quotas_, actions_, now_ns_,
             settings_),
      history_(jobs_, allocations_, store),
      submissions_(settings_, actions_, nodes_, ledger_, jobs_, queue_, quotas_, rights_, history_,
                   watchers_, last_job) {
  jobs_.set_ending_hook(std::bind_front(&Restarts::handle_ending, &restarts_));
}

Result<std::unique_ptr<Controller>> Controller::create(ControllerSettings settings,
                                                       StoredState state, Store* store) {
  std::unique_ptr<Controller> self(new Controller(std::move(settings), state.last_job, store));
  std::shared_ptr<const Topology> topology;
  for (const wire::StoredNode& stored : state.nodes) {
    if (!stored.description().topology().empty()) topology = nullptr;
    Node& node = *RANKD_TRY(within("stored node " + stored.description().name(),
                                   self->nodes_.describe(stored.description(), topology)));
    topology = node.topology;
    node.stored.set_drained(stored.drained());
    node.stored.set_drain_reason(stored.drain_reason());
    node.last_heard_ns = self->now_ns_;
    node.awaited = true;
  }
  RANKD_TRY(self->allocations_.restore(state));
  for (StoredJob& stored : state.jobs) {
    const std::vector<wire::RankRequestRecord> rank_requests = std::move(stored.rank_requests);
    const std::string name = fmt::format("stored job {}", stored.header.job());
    Job& job = *RANKD_TRY(within(name, self->jobs_.restore(std::move(stored))));
    self->rank_requests_.restore(job, rank_requests);
    self->queue_.restore(job);
    if (!job.record.spec().detached() && !job.is_spawned()) {
      self->watchers_.await_launcher(job.id());
    }
  }
  self->administration_.restore_revoked(state.revoked_certificates);
  if (state.backup) self->resume_from_backup(*state.backup);
  self->queue_.retry();
  return self;
}

void Controller::resume_from_backup(const wire::IssuedIds& made) {
  skip_numbers(made);
  jobs_.stop_for_restore();
}

void Controller::handle_issued_ids(const wire::IssuedIds& issued) {
  if (issued.job() > submissions_.last_job() || issued.allocation() > allocations_.last_id())
    skip_numbers(issued);
}

// No cluster takes more than one job a millisecond for long. The same rate bounds forged ids.
void Controller::skip_numbers(const wire::IssuedIds& issued) {
  const auto most = static_cast<uint64_t>(now_ns_ / kMillisecond);
  const uint64_t since =
      (now_ns_ - std::clamp<int64_t>(issued.time_ns(), 0, now_ns_)) / kMillisecond;
  const auto skip = [&](uint64_t own, uint64_t claimed) {
    return std::max(own, std::min(std::min(claimed, most) + since, most));
  };
  submissions_.skip_to(skip(submissions_.last_job(), issued.job()));
  allocations_.skip_to(skip(allocations_.last_id(), issued.allocation()));
  wire::IssuedIds& floor = actions_.changes.number_floor.emplace();
  floor.set_job(submissions_.last_job());
  floor.set_allocation(allocations_.last_id());
  floor.set_time_ns(now_ns_);
  jobs_.doubt_running_jobs();
  actions_.log.push_back(
      fmt::format("the store lacks a part of the cluster's past, so the next job has the number {}",
                  floor.job() + 1));
}

void Controller::link_opened(LinkId link, Peer peer) { links_[link] = {std::move(peer)}; }

void Controller::receive(LinkId link, wire::FromNode& message) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;
  now_ns_ = settings_.clock();
  Node* node = found->second.node;
  if (node != nullptr) node->last_heard_ns = now_ns_;

  if (message.has_ping()) {
    wire::Ping& answer = *actions_.send_now(link).mutable_ping() = message.ping();
    answer.set_controller_ns(now_ns_);
    return;
  }
  if (node == nullptr) {
    const Result<> greeted = greet(link, found->second, std::move(*message.mutable_hello()));
    if (!greeted) {
      actions_.log.push_back(fmt::format("refused a node at {}: {}", found->second.peer.host,
                                         greeted.error().message));
      *actions_.send_now(link).mutable_refusal() = make_refusal(greeted.error()).refusal();
      links_.erase(found);
    }
  } else if (message.has_report()) {
    jobs_.handle_report(*node, *message.mutable_report());
  } else if (message.has_claimed()) {
    queue_.handle_answer(*node, message.claimed());
  } else if (message.has_foreign_claims()) {
    handle_foreign_claims(*node, message.foreign_claims());
  } else if (message.has_gpus_changed()) {
    handle_gpu_change(*node, message.gpus_changed());
  } else if (message.has_fault()) {
    administration_.drain_for_fault(*node, message.fault());
  } else if (message.has_checked()) {
    node->checking = false;
    actions_.changed_nodes.insert(node->name());
    queue_.retry_soon();
  } else if (message.has_unreachable()) {
    handle_unreachable(*node, message.unreachable());
  } else if (message.has_client_request()) {
    const wire::ClientRequest& asked = message.client_request();
    requests_.handle(
        {link, asked.client()},
        {.user = asked.user(), .node = node->name(), .login = found->second.peer.login},
        asked.request());
  } else if (message.has_client_gone()) {
    forget_client({link, message.client_gone()});
  } else if (message.has_rank_request()) {
    handle_shepherd_request(*node, *message.mutable_rank_request());
  } else if (message.has_spool()) {
    questions_.deliver(message.spool().client(), {.node = node},
                       *message.mutable_spool()->mutable_reply());
  }
  settle();
}

Result<> Controller::greet(LinkId id, Link& link, wire::Hello hello) {
  wire::NodeDescription& description = *hello.mutable_node();
  RANKD_TRY(check_node_version(hello));
  RANKD_TRY(rights_.check_node_name(link.peer.name, description.name()));
  if (description.address().starts_with(':')) {
    description.set_address(link.peer.host + description.address());
  }
  const Node* known = nodes_.find(description.name());
  const wire::NodeDescription& before =
      known != nullptr ? known->stored.description() : description;
  const JobTable::Changed changed{.address = before.address() != description.address(),
                                  .boot = before.boot_id() != description.boot_id()};
  const bool is_changed = !nodes_.has(description);
  Node& node = *RANKD_TRY(nodes_.describe(description, link.peer.topology));
  // The old connection may have died without a word.
  if (node.link) {
    actions_.dropped.push_back(*node.link);
    disconnect(*node.link);
  }
  link.node = &node;
  link.greeted_ns = now_ns_;
  node.link = id;
  node.state = v1::NODE_STATE_UP;
  silence_.note_greeting(node);
  ledger_.set_foreign_claims(node, {});
  node.checking = hello.checking();

  if (is_changed) {
    wire::StoredNode& stored = actions_.changes.nodes.emplace_back(node.stored);
    stored.mutable_description()->set_topology(std::move(*description.mutable_topology()));
  }
  actions_.log.push_back(fmt::format("{} is up, at {}", node.name(), description.address()));
  actions_.changed_nodes.insert(node.name());
  handle_issued_ids(hello.issued_ids());
  if (const wire::Revocations& revoked = administration_.revoked(); !revoked.certificates().empty())
    *actions_.send(id).mutable_revocations() = revoked;
  wire::Welcome& welcome = *actions_.send(id).mutable_welcome();
  welcome.set_silence_limit_ns(settings_.silence_limit_ns);
  welcome.set_address(description.address());
  if (!hello.fault().empty()) administration_.drain_for_fault(node, hello.fault());
  jobs_.reconcile(node, hello, changed);
  queue_.retry_soon();
  return {};
}

void Controller::handle_shepherd_request(const Node& node, wire::JobRankRequest& message) {
  const JobId id(message.job());
  const std::optional<uint32_t> index = jobs_.index_of(node, id);
  if (!index) return;
  wire::RankRequest& request = *message.mutable_rank_request();
  const NodeQuestions::Respondent shepherd{id, &node};
  if (request.has_sample()) {
    questions_.deliver(request.sample().ticket(), shepherd, *request.mutable_sample());
  } else if (request.has_exec()) {
    questions_.deliver(request.exec().session(), shepherd,
                       *request.mutable_exec()->mutable_reply());
  } else if (request.has_fetched()) {
    questions_.deliver(request.fetched().ticket(), shepherd, *request.mutable_fetched());
  } else if (request.has_idle()) {
    time_limits_.handle_idleness(*jobs_.find(id), *index, request.idle());
  } else if (request.has_unconnected()) {
    constexpr size_t kLongestWarning = 1024;
    if (Job& job = *jobs_.find(id); !std::exchange(job.is_warned_of_unconnected, true))
      jobs_.warn(job, request.unconnected().substr(0, kLongestWarning));
  } else if (const Result<> supported = check_shepherd_version(request); !supported) {
    jobs_.stop(*jobs_.find(id), {.reason = v1::STOP_REASON_RUNTIME_ERROR,
                                 .message = node.name() + ": " + supported.error().message});
  } else {
    rank_requests_.handle_request(*jobs_.find(id), *index, std::move(request));
  }
}

void Controller::handle_foreign_claims(Node& node, const wire::ForeignClaims& claims) {
  std::vector<Holding> holdings;
  for (const v1::Holding& claim : claims.holdings()) {
    Result<Resources> held = Resources::parse(claim.cpus(), claim.gpus());
    if (!held) {
      actions_.log.push_back(fmt::format("taking all of {} as claimed by {}: {}", node.name(),
                                         claim.holder(), held.error().message));
      held = Resources{node.cpus, node.gpus};
    }
    holdings.push_back({claim.holder(), held->cpus, held->gpus});
  }
  ledger_.set_foreign_claims(node, std::move(holdings));
  queue_.retry_soon();
}

void Controller::handle_gpu_change(Node& node, const wire::GpusChanged& change) {
  wire::StoredNode stored = node.stored;
  stored.mutable_description()->set_topology(change.topology());
  stored.mutable_description()->set_gpus(change.gpus());
  if (const Result<Node*> described = nodes_.describe(stored.description()); !described) {
    actions_.log.push_back(
        fmt::format("ignored the new GPUs of {}: {}", node.name(), described.error().message));
    return;
  }
  actions_.log.push_back(fmt::format("{} has other devices now, and offers GPUs \"{}\"",
                                     node.name(), node.gpus.to_string()));
  actions_.changes.nodes.push_back(std::move(stored));
  queue_.retry_soon();
}

// Two nodes that both reach the controller cannot reach each other, as across a firewall. The job's
// user is told at once, and the job is given as long as it would give a silent node.
void Controller::handle_unreachable(const Node& from, const wire::Unreachable& report) {
  constexpr size_t kMostWarnings = 8;
  constexpr int64_t kRestartTime = 2 * kSecond;
  Job* job = jobs_.find(JobId(report.job()));
  if (job == nullptr || job->ended()) return;
  const JobRecord& record = job->record;
  const Endpoint end = Endpoint::from_wire(report.to());
  if (const std::optional<uint32_t> index = end.node();
      index &&
      (std::cmp_greater_equal(*index, record.plan().nodes_size()) || record.node(*index).done)) {
    return;
  }
  if (!jobs_.index_of(from, job->id()) && job->header.origin() != from.name()) return;
  const Node* to = nodes_.find(job->host_of(end));
  if (to == nullptr || !to->link) return;
  const int64_t lasted_ns =
      std::min(report.duration_ns(), now_ns_ - links_.at(*to->link).greeted_ns);
  if (lasted_ns < kRestartTime) return;

  const std::string fault = fmt::format("{} cannot connect to {} at {}: {}", from.name(),
                                        to->name(), report.address(), report.why());
  if (job->unreachable.size() < kMostWarnings &&
      job->unreachable.emplace(from.name(), to->name()).second) {
    actions_.log.push_back(fmt::format("job {}: {}", report.job(), fault));
    jobs_.warn(*job, fault);
  }
  const int64_t limit_ns = settings_.silence_limit_ns;
  if (lasted_ns < limit_ns || now_ns_ - to->last_heard_ns > limit_ns / 2) return;
  // Once the ranks have ended or had their grace, only output that cannot be delivered is left.
  const auto grace_ns = static_cast<int64_t>(grace_ms(record.spec().ending())) * kMillisecond;
  const bool force = record.ended_ranks() == record.size() ||
                     (record.first_stop() && now_ns_ - record.first_stop()->time_ns() > grace_ns);
  jobs_.stop(*job, {v1::STOP_REASON_RUNTIME_ERROR, force ? SIGKILL : SIGTERM, fault, force});
}

void Controller::link_closed(LinkId link) {
  now_ns_ = settings_.clock();
  disconnect(link);
  settle();
}

void Controller::lose_node(const std::string& name, const std::string& why) {
  now_ns_ = settings_.clock();
  Node* node = nodes_.find(name);
  if (node == nullptr || node->state == v1::NODE_STATE_DOWN) return;
  mark_down(*node, to_valid_utf8(fmt::format("the daemon on {} has gone: {}", name, why)));
  settle();
}

void Controller::mark_down(Node& node, const std::string& why) {
  if (node.link) {
    actions_.dropped.push_back(*node.link);
    disconnect(*node.link);
  }
  node.state = v1::NODE_STATE_DOWN;
  actions_.changed_nodes.insert(node.name());
  queue_.retry_soon();
  actions_.log.push_back(why);
  jobs_.write_off(node, why);
}

void Controller::disconnect(LinkId id) {
  const auto entry = links_.extract(id);
  if (!entry || entry.mapped().node == nullptr) return;
  Node& node = *entry.mapped().node;
  node.link.reset();
  node.state = v1::NODE_STATE_SILENT;
  actions_.changed_nodes.insert(node.name());
  actions_.log.push_back(fmt::format("{} is out of contact", node.name()));
  watchers_.link_gone(id);
  exec_relay_.link_gone(id);
  questions_.node_gone(node);
  // A node's report that its ranks are idle counts only while the node is in contact.
  for (const JobId job : ledger_.jobs_on(node)) {
    if (const auto index = jobs_.index_of(node, job))
      time_limits_.handle_idleness(*jobs_.find(job), *index, false);
  }
  queue_.node_gone(node);
  queue_.retry_soon();
}

void Controller::request(uint64_t client, const Caller& caller, const wire::Request& request) {
  now_ns_ = settings_.clock();
  requests_.handle({kApiLink, client}, caller, request);
  settle();
}

void Controller::reconfigure(const ControllerSettings& settings) {
  now_ns_ = settings_.clock();
  settings_.allow_root = settings.allow_root;
  settings_.allocations_only = settings.allocations_only;
  settings_.has_accounting_file = settings.has_accounting_file;
  settings_.limits = settings.limits;
  queue_.apply_new_limits();
  settle();
}

void Controller::client_gone(uint64_t client) { forget_client({kApiLink, client}); }

void Controller::forget_client(ClientId client) {
  watchers_.client_gone(client);
  exec_relay_.client_gone(client);
}

// Ends each input: handles the deadlines that are due, and offers freed cores to the waiting jobs.
void Controller::settle() {
  silence_.discount_own_pause();
  for (;;) {
    while (const std::optional<DeadlineId> due = deadlines_.pop_due()) handle_deadline(*due);
    if (restarts_.admit_new_attempts()) continue;
    const JobTable::Freed freed = jobs_.drain_freed();
    if (freed == JobTable::Freed::kNothing) break;
    if (freed == JobTable::Freed::kWholeJob) {
      queue_.retry();
    } else {
      queue_.retry_soon();
    }
  }
  rank_requests_.review();
}

// A job's deadlines are cancelled when the job leaves the table, so `job()` always finds it.
void Controller::handle_deadline(DeadlineId due) {
  const auto job = [&]() -> Job& { return jobs_.all().at(JobId(due.subject)); };
  switch (due.kind) {
    case DeadlineId::Kind::kNodeSilence:
      silence_.check(std::bind_front(&Controller::mark_down, this));
      break;
    case DeadlineId::Kind::kTimeLimit:
      time_limits_.check_wall_time(job());
      break;
    case DeadlineId::Kind::kLauncherReturn:
      time_limits_.give_up_launcher(job());
      break;
    case DeadlineId::Kind::kIdleLimit:
      time_limits_.check_idleness(job());
      break;
    case DeadlineId::Kind::kLease:
      administration_.end_lease(due.subject);
      break;
    case DeadlineId::Kind::kSample:
      samplings_.check(due.subject);
      break;
    case DeadlineId::Kind::kPause:
      queue_.launch_if_ready(JobId(due.subject));
      break;
    case DeadlineId::Kind::kHoldover:
      if (ledger_.end_holdover(JobId(due.subject))) queue_.retry_soon();
      break;
    case DeadlineId::Kind::kQueueRetry:
      queue_.retry();
      break;
    case DeadlineId::Kind::kAnnouncement:
      jobs_.announce(job());
      break;
    case DeadlineId::Kind::kRankRequestTimeout:
      rank_requests_.review();
      break;
  }
}

void Controller::tick() {
  now_ns_ = settings_.clock();
  settle();
}

Actions Controller::drain_actions() {
  if (!settings_.standalone) add_records();
  return std::exchange(actions_, {});
}

void Controller::add_records() {
  add_cluster_events(nodes_, ledger_, jobs_, now_ns_, actions_);
  for (const v1::JobSummary& summary : actions_.changes.ended_jobs) {
    const Job& job = *jobs_.find(JobId(summary.job()));
    actions_.log.push_back(audit_end(summary, *job.record.result()));
    JobAccount& account =
        actions_.changes.accounts.emplace_back(make_account(job, summary, jobs_, nodes_));
    if (!settings_.has_accounting_file) account.line.reset();
  }
}

bool Controller::expects_plan() {
  const std::vector<wire::JobHeader>& jobs = actions_.changes.new_jobs;
  if (jobs.empty()) return false;
  const JobId newest(jobs.back().job());
  if (queue_.is_claiming(newest)) return true;
  // The submitter of a detached job waits for nothing but this commit.
  const auto only_waits = [&](const PackedEvent& event) {
    const Job* job = jobs_.find(event.job);
    return (event.kind == v1::JobEvent::kSubmitted || event.kind == v1::JobEvent::kWaiting) &&
           job != nullptr && !job->record.spec().detached();
  };
  return std::ranges::all_of(actions_.changes.events, only_waits);
}

int64_t Controller::batching_delay_ns(const wire::FromNode& message) {
  constexpr int kNodesPerMillisecond = 200;
  const Job* job = message.has_report() ? jobs_.find(JobId(message.report().job())) : nullptr;
  return job == nullptr ? 0 : job->record.plan().nodes_size() / kNodesPerMillisecond * kMillisecond;
}

std::string Controller::serialize(const wire::ToNode& message) {
  std::string bytes = message.SerializeAsString();
  if (message.order().order().has_launch()) {
    append_rest_of_launch(jobs_.all().at(JobId(message.order().job())),
                          message.order().order().launch().node(), bytes);
  }
  return bytes;
}

void Controller::commit_failed(std::deque<Actions>& held, const Error& error) {
  now_ns_ = settings_.clock();
  std::vector<Actions*> uncommitted{&actions_};
  for (Actions& actions : held) uncommitted.push_back(&actions);
  std::set<JobId> refused;
  for (Actions* actions : uncommitted) {
    // Without its welcome, a node could not pass on why requests are refused.
    std::erase_if(actions->messages, [&](const Actions::Message& message) {
      if (message.second.has_welcome()) actions_.urgent.push_back(message);
      return message.second.has_welcome();
    });
    for (const auto& [link, message] : actions->messages) {
      if (!message.client_reply().has_reply()) continue;
      if (confirms_an_effect(message.client_reply().reply())) continue;
      wire::ClientReply& refusal = *actions_.send_now(link).mutable_client_reply();
      refusal.set_client(message.client_reply().client());
      *refusal.mutable_reply() = make_refusal(error);
    }
    for (const wire::JobHeader& header : actions->changes.new_jobs) {
      // A detached job's next attempt stands or falls with the end of the attempt before it.
      const Job* job = jobs_.find(JobId(header.job()));
      const bool is_next_attempt = job != nullptr && job->record.spec().detached() &&
                                   job->record.spec().restarts().has_history();
      if (!header.has_spawner() && !is_next_attempt) refused.emplace(header.job());
    }
  }
  for (Actions* actions : uncommitted) actions->remove_jobs(refused);
  for (const JobId job : refused) {
    jobs_.withdraw(job);
    actions_.log.push_back(fmt::format("job {} could not be stored, and is refused", job.value));
  }
  // A lease cannot be renewed while requests are refused.
  allocations_.renew_all();
  settle();
}

std::string_view Controller::node_name(LinkId link) const {
  const auto found = links_.find(link);
  if (found == links_.end() || found->second.node == nullptr) return {};
  return found->second.node->name();
}

void Controller::archived(std::span<const v1::JobSummary> jobs) {
  for (const v1::JobSummary& job : jobs) jobs_.erase(JobId(job.job()));
}

}  // namespace rankd
