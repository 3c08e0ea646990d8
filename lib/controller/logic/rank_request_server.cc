#include "lib/controller/logic/rank_request_server.h"

#include <algorithm>

#include "lib/controller/logic/orders.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr size_t kMostOpenRequestsPerUser = 16384;
constexpr size_t kMostOpenBytesPerUser = 256 << 20;
constexpr size_t kMostCollectiveBytes = 64 << 20;

Failure gone() { return fail_as(ErrorKind::kUnavailable, "a rank that this needs is gone"); }

}  // namespace

void RankRequestServer::restore(const Job& job,
                                const std::vector<wire::RankRequestRecord>& records) {
  const uint32_t uid = job.header.uid();
  for (const wire::RankRequestRecord& record : records) {
    last_collective_ = std::max(last_collective_, record.last_collective());
    if (record.has_name()) names_.restore(uid, job.id(), record.name());
    if (!record.has_outcome()) continue;
    const KeptAnswers::Outcome& outcome = record.outcome();
    kept_.restore(uid, job.id(), outcome);
    if (!outcome.has_spawned_job()) continue;
    add_open(
        {.asker = {job.id(), outcome.node()},
         .serial = outcome.serial(),
         .uid = uid,
         .keeps_answer = true,
         .check = [this, child = JobId(outcome.spawned_job())] { return check_spawn(child); }});
  }
}

void RankRequestServer::handle_request(const Job& job, uint32_t node, wire::RankRequest request) {
  const JobId id = job.id();
  for (const uint64_t serial : request.answered()) kept_.drop(id, node, serial);
  Open open{.asker = {id, node},
            .serial = request.serial(),
            .uid = job.header.uid(),
            .bytes = request.ByteSizeLong()};
  if (open_.contains({open.asker, open.serial})) return;
  if (const KeptAnswers::Outcome* outcome = kept_.find(id, node, open.serial)) {
    send_answer(open, outcome->answer());
    return;
  }
  Result<> taken = check_room(open);
  if (taken) {
    open.keeps_answer = !request.has_fetch() && !request.has_survey();
    taken = dispatch(job, open, std::move(request));
  }
  if (!taken) {
    answer(open, Failure(taken.error()));
  } else if (open.check) {
    add_open(std::move(open));
  }
}

Result<> RankRequestServer::check_room(const Open& open) {
  const Load& load = load_of_user_[open.uid];
  if (load.rank_requests < kMostOpenRequestsPerUser &&
      load.bytes + open.bytes <= kMostOpenBytesPerUser && kept_.has_room(open.uid)) {
    return {};
  }
  return fail_as(ErrorKind::kBusy, "a user's jobs may have at most {} requests and {} bytes open",
                 kMostOpenRequestsPerUser, kMostOpenBytesPerUser);
}

void RankRequestServer::add_open(Open open) {
  Load& load = load_of_user_[open.uid];
  ++load.rank_requests;
  load.bytes += open.bytes;
  const std::pair key(open.asker, open.serial);
  open_.emplace(key, std::move(open));
}

void RankRequestServer::close_if(const std::function<bool(const Open&)>& is_settled) {
  std::erase_if(open_, [&](const auto& entry) {
    const Open& open = entry.second;
    if (!is_settled(open)) return false;
    Load& load = load_of_user_[open.uid];
    --load.rank_requests;
    load.bytes -= open.bytes;
    return true;
  });
}

// Answers the request at once, or sets `open.check` so that review() answers it later.
Result<> RankRequestServer::dispatch(const Job& job, Open& open, wire::RankRequest request) {
  wire::Answer done;
  switch (request.kind_case()) {
    case wire::RankRequest::kSpawn:
      return spawn(job, open, request);
    case wire::RankRequest::kLookup:
      look_up(job, open, request.lookup());
      return {};
    case wire::RankRequest::kCollective:
      return enter_collective(job, open, request.collective());
    case wire::RankRequest::kFetch:
      return fetch(job, open, std::move(request));
    case wire::RankRequest::kPublish:
      RANKD_TRY(names_.publish(job.header.uid(), job.id(), request.publish()));
      break;
    case wire::RankRequest::kUnpublish:
      names_.unpublish(job.id(), request.rank(), request.unpublish());
      break;
    case wire::RankRequest::kEvent:
      relay_event(job, open.asker.node, request);
      break;
    case wire::RankRequest::kSurvey:
      done = RANKD_TRY(survey(job, request.survey().name_space()));
      break;
    case wire::RankRequest::kSignal:
      RANKD_TRY(signal(job, request));
      break;
    default:
      return fail_as(ErrorKind::kUnsupported, "the controller does not know this request");
  }
  answer(open, std::move(done));
  return {};
}

Result<> RankRequestServer::spawn(const Job& job, Open& open, const wire::RankRequest& request) {
  const JobId child = RANKD_TRY(submissions_.spawn(job, request));
  open.check = [this, child] { return check_spawn(child); };
  KeptAnswers::Outcome outcome;
  outcome.set_spawned_job(child.value);
  keep(open, std::move(outcome));
  return {};
}

RankRequestServer::Verdict RankRequestServer::check_spawn(JobId child) {
  const Job* job = jobs_.find(child);
  if (job == nullptr) return gone();
  if (!job->record.planned()) {
    if (job->ended()) return fail("{}", job->record.result()->message());
    return std::nullopt;
  }
  wire::Answer answer;
  answer.add_jobs(describe_for_others(*job).SerializeAsString());
  return answer;
}

void RankRequestServer::look_up(const Job& job, Open& open,
                                const wire::RankRequest::Lookup& request) {
  if (request.timeout_s() > 0) open.deadline_ns = now_ns_ + request.timeout_s() * kSecond;
  open.check = [this, uid = job.header.uid(), request]() -> Verdict {
    if (names_.count(uid, request) < request.wait_for()) return std::nullopt;
    wire::Answer answer;
    for (wire::Name& name : names_.look_up(uid, request)) *answer.add_names() = std::move(name);
    if (answer.names().empty()) return fail_as(ErrorKind::kNotFound, "no such name is published");
    return answer;
  };
}

Result<> RankRequestServer::enter_collective(const Job& job, Open& open,
                                             const wire::RankRequest::Collective& request) {
  Collective fresh;
  for (const wire::Members& some : request.members()) {
    const Job& other = *RANKD_TRY(find_job(job, some.name_space()));
    fresh.members[other.id()] |= RANKD_TRY(parse_rank_selection(some.ranks(), other.record.size()));
  }
  std::string key;
  for (const auto& [id, ranks] : fresh.members) {
    key += fmt::format("{}:{};", id.value, ranks.to_string());
    const JobRecord& record = jobs_.find(id)->record;
    for (const Rank rank : ranks) fresh.missing.insert({id, record.place(rank).node});
  }
  open.needs = fresh.missing;
  key += request.purpose();

  std::shared_ptr<Collective> collective = collectives_[key].lock();
  if (!collective) {
    fresh.answer.set_number(++last_collective_);
    // A number is a group's context id, so none that a running job has may be given again.
    wire::RankRequestRecord record;
    record.set_last_collective(last_collective_);
    for (const auto& [id, ranks] : fresh.members) {
      actions_.changes.rank_requests.push_back({id, "last collective", record});
    }
    collectives_[key] = collective = std::make_shared<Collective>(std::move(fresh));
  }
  if (collective->answer.data().size() + request.data().size() > kMostCollectiveBytes) {
    return fail("jobs may exchange at most {} bytes at once", kMostCollectiveBytes);
  }
  if (collective->missing.erase(open.asker) == 0) return fail("the caller is not awaited");
  collective->answer.mutable_data()->append(request.data());
  if (collective->missing.empty()) collectives_.erase(key);
  open.check = [this, collective, asker = job.id()] {
    return check_collective(*collective, asker);
  };
  return {};
}

RankRequestServer::Verdict RankRequestServer::check_collective(const Collective& collective,
                                                               JobId asker) {
  for (const auto& [id, ranks] : collective.members) {
    const Job* job = jobs_.find(id);
    if (job == nullptr) return gone();
    const auto has_ended = [&](Rank rank) { return job->record.has_ended(rank); };
    if (!collective.missing.empty() && job->record.ended_ranks() > 0 &&
        std::any_of(ranks.begin(), ranks.end(), has_ended)) {
      return gone();
    }
  }
  if (!collective.missing.empty()) return std::nullopt;
  wire::Answer answer = collective.answer;
  for (const auto& [id, ranks] : collective.members) {
    if (id != asker) answer.add_jobs(describe_for_others(*jobs_.find(id)).SerializeAsString());
  }
  return answer;
}

Result<> RankRequestServer::fetch(const Job& job, Open& open, wire::RankRequest request) {
  const wire::Process& process = request.fetch().process();
  const Job& other = *RANKD_TRY(find_job(job, process.name_space()));
  if (process.rank() >= other.record.size()) {
    // Not one rank's data, but the job's.
    wire::Answer description;
    description.add_jobs(describe_for_others(other).SerializeAsString());
    answer(open, std::move(description));
    return {};
  }
  const Shepherd target{other.id(), other.record.place(Rank(process.rank())).node};
  open.needs = {target};
  open.check = [this, pending = std::make_shared<Fetch>(questions_, target,
                                                        std::move(request))]() -> Verdict {
    if (!pending->answer && pending->ticket == 0 && !is_gone(pending->target)) send_fetch(*pending);
    return pending->answer;
  };
  return {};
}

void RankRequestServer::send_fetch(Fetch& fetch) {
  const Job& job = *jobs_.find(fetch.target.job);
  const Node& node = nodes_.at(job.host_of(Endpoint::of_node(fetch.target.node)));
  if (!node.link) return;
  fetch.ticket = questions_.open<wire::RankRequest::Fetched>(
      {job.id(), &node},
      [&fetch](NodeQuestions::Ticket /*ticket*/, const wire::RankRequest::Fetched& fetched) {
        fetch.answer.emplace().set_status(fetched.status());
        fetch.answer->set_data(fetched.data());
      },
      [&fetch](NodeQuestions::Ticket /*ticket*/, NodeQuestions::Loss /*loss*/) {
        fetch.ticket = 0;
      });
  fetch.question.set_serial(fetch.ticket);
  relay(job, fetch.target.node, fetch.question);
}

void RankRequestServer::relay_event(const Job& job, uint32_t from,
                                    const wire::RankRequest& request) {
  const Job& root = jobs_.root_of(job);
  std::set<JobId> family = root.children;
  family.insert(root.id());
  for (const JobId id : family) {
    const Job& member = *jobs_.find(id);
    for (int node = 0; node < member.record.plan().nodes_size(); ++node) {
      if (id != job.id() || static_cast<uint32_t>(node) != from) relay(member, node, request);
    }
  }
}

Result<wire::Answer> RankRequestServer::survey(const Job& job, const std::string& name_space) {
  wire::Answer answer;
  for (const auto& [id, other] : jobs_.all()) {
    if (Rights::may_reach(job, other) && other.record.planned() && !other.ended()) {
      answer.add_name_spaces(other.header.name_space());
    }
  }
  if (name_space.empty()) return answer;
  const JobRecord& record = RANKD_TRY(find_job(job, name_space))->record;
  for (Rank rank; rank.value < record.size(); ++rank.value) {
    v1::RankStatus& status = *answer.add_ranks() = record.status(rank);
    status.clear_binding();
  }
  for (const v1::App& app : record.spec().apps()) {
    answer.add_programs(app.argv().empty() ? "" : app.argv(0));
  }
  return answer;
}

Result<> RankRequestServer::signal(const Job& job, const wire::RankRequest& request) {
  if (request.signal().signal() == 0 || request.signal().signal() >= NSIG)
    return fail("no such signal");
  Result<> sent;
  for (const wire::Members& targets : request.signal().targets()) {
    const Job& other = *RANKD_TRY(find_job(job, targets.name_space()));
    std::set<uint32_t> nodes;
    for (const Rank rank : RANKD_TRY(parse_rank_selection(targets.ranks(), other.record.size()))) {
      nodes.insert(other.record.place(rank).node);
    }
    wire::RankRequest part;
    part.mutable_signal()->set_signal(request.signal().signal());
    *part.mutable_signal()->add_targets() = targets;
    for (const uint32_t node : nodes) {
      if (relay(other, node, part) || is_gone({other.id(), node})) continue;
      sent = fail_as(ErrorKind::kUnavailable, "some of those ranks are out of contact");
    }
  }
  return sent;
}

Result<const Job*> RankRequestServer::find_job(const Job& asker, const std::string& name_space) {
  for (const auto& [id, job] : jobs_.all()) {
    if (Rights::may_reach(asker, job) && job.header.name_space() == name_space &&
        job.record.planned() && !job.ended()) {
      return &job;
    }
  }
  return fail_as(ErrorKind::kNotFound, "you have no running job with that namespace");
}

bool RankRequestServer::is_gone(Shepherd shepherd) {
  const Job* job = jobs_.find(shepherd.job);
  return job == nullptr || job->record.node(shepherd.node).done;
}

bool RankRequestServer::relay(const Job& job, uint32_t node, const wire::RankRequest& request) {
  wire::JobOrder* order = jobs_.order_for(job, node);
  if (order != nullptr) *order->mutable_order()->mutable_relayed() = request;
  return order != nullptr;
}

void RankRequestServer::answer(const Open& open, Result<wire::Answer> result) {
  wire::Answer answer;
  if (result) {
    answer = *std::move(result);
  } else {
    *answer.mutable_refusal() = make_refusal(result.error()).refusal();
  }
  if (open.keeps_answer) {
    KeptAnswers::Outcome outcome;
    *outcome.mutable_answer() = answer;
    keep(open, std::move(outcome));
  }
  send_answer(open, std::move(answer));
}

void RankRequestServer::keep(const Open& open, KeptAnswers::Outcome outcome) {
  if (!open.keeps_answer) return;
  outcome.set_node(open.asker.node);
  outcome.set_serial(open.serial);
  kept_.keep(open.uid, open.asker.job, std::move(outcome));
}

void RankRequestServer::send_answer(const Open& open, wire::Answer answer) {
  wire::JobOrder* order = jobs_.order_for(*jobs_.find(open.asker.job), open.asker.node);
  if (order == nullptr) return;
  answer.set_serial(open.serial);
  *order->mutable_order()->mutable_answer() = std::move(answer);
}

void RankRequestServer::review() {
  int64_t deadline_ns = kNever;
  close_if([&](const Open& open) {
    if (is_gone(open.asker)) return true;
    Verdict verdict = open.check();
    if (verdict && !*verdict) {
      if (std::ranges::any_of(open.needs, std::bind_front(&RankRequestServer::is_gone, this))) {
        verdict = gone();
      } else if (open.deadline_ns <= now_ns_) {
        verdict = fail_as(ErrorKind::kTimedOut, "the time limit has passed");
      } else {
        deadline_ns = std::min(deadline_ns, open.deadline_ns);
        return false;
      }
    }
    answer(open, verdict ? Result<wire::Answer>(**std::move(verdict)) : Failure(verdict.error()));
    return true;
  });
  deadlines_.set({DeadlineId::Kind::kRankRequestTimeout}, deadline_ns);
  std::erase_if(collectives_, [](const auto& entry) { return entry.second.expired(); });
  const auto has_ended = [this](JobId id) {
    return jobs_.find(id) == nullptr || jobs_.find(id)->ended();
  };
  names_.forget_jobs(has_ended);
  kept_.forget_jobs(has_ended);
}

}  // namespace rankd
