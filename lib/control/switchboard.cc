#include "lib/control/switchboard.h"

#include <algorithm>

#include "lib/command/rank_command.h"
#include "lib/control/orders.h"

namespace rankd {
namespace {

constexpr size_t kMostOpenAsks = 65536;
constexpr size_t kMostMeetingBytes = 64 << 20;

Failure gone() { return fail_as(ErrorKind::kUnavailable, "a rank that this needs is gone"); }

}  // namespace

void Switchboard::take(const Node& node, wire::JobAsk message) {
  const JobId id(message.job());
  const std::optional<uint32_t> index = jobs_.index_of(node, id);
  if (!index) return;
  if (message.ask().has_fetched()) {
    const wire::Ask::Fetched& fetched = message.ask().fetched();
    const auto found = fetches_.find(fetched.ticket());
    const auto relayed = found == fetches_.end() ? nullptr : found->second.lock();
    if (!relayed || relayed->target != Shepherd{id, *index}) return;
    relayed->answer.emplace().set_status(fetched.status());
    relayed->answer->set_data(fetched.data());
    return;
  }
  Open open{.asker = {id, *index}, .serial = message.ask().serial()};
  if (const Result<> taken = dispatch(*jobs_.find(id), open, std::move(*message.mutable_ask()));
      !taken) {
    answer(open, Failure(taken.error()));
  } else if (open.check) {
    open_.push_back(std::move(open));
  }
}

// Answers at once, or gives `open` its check.
Result<> Switchboard::dispatch(const Job& job, Open& open, wire::Ask ask) {
  if (open_.size() >= kMostOpenAsks) return fail_as(ErrorKind::kBusy, "too many asks are open");
  wire::Answer done;
  switch (ask.kind_case()) {
    case wire::Ask::kSpawn:
      return spawn(job, open, ask);
    case wire::Ask::kLookup:
      look_up(job, open, ask.lookup());
      return {};
    case wire::Ask::kMeet:
      return meet(job, open, ask.meet());
    case wire::Ask::kFetch:
      return fetch(job, open, std::move(ask));
    case wire::Ask::kPublish:
      RANKD_TRY(names_.publish(job.header.uid(), job.id(), ask.publish()));
      break;
    case wire::Ask::kUnpublish:
      names_.unpublish(job.id(), ask.rank(), ask.unpublish());
      break;
    case wire::Ask::kEvent:
      relay_event(job, open.asker.node, ask);
      break;
    case wire::Ask::kSurvey:
      done = RANKD_TRY(survey(job, ask.survey().name_space()));
      break;
    case wire::Ask::kSignal:
      RANKD_TRY(signal(job, ask));
      break;
    default:
      return fail_as(ErrorKind::kUnsupported, "the controller does not know this request");
  }
  answer(open, std::move(done));
  return {};
}

Result<> Switchboard::spawn(const Job& job, Open& open, const wire::Ask& ask) {
  open.check = [this, id = RANKD_TRY(requests_.spawn(job, ask))]() -> Verdict {
    const Job& child = *jobs_.find(id);
    if (!child.record.planned()) {
      if (child.ended()) return fail("{}", child.record.result()->message());
      return std::nullopt;
    }
    wire::Answer answer;
    answer.add_jobs(describe_for_others(child).SerializeAsString());
    return answer;
  };
  return {};
}

void Switchboard::look_up(const Job& job, Open& open, const wire::Ask::Lookup& request) {
  if (request.timeout_s() > 0) open.deadline_ns = now_ns_ + request.timeout_s() * kSecond;
  open.check = [this, uid = job.header.uid(), request]() -> Verdict {
    if (names_.count(uid, request) < request.wait_for()) return std::nullopt;
    wire::Answer answer;
    for (wire::Name& name : names_.look_up(uid, request)) *answer.add_names() = std::move(name);
    if (answer.names().empty()) return fail_as(ErrorKind::kNotFound, "no such name is published");
    return answer;
  };
}

Result<> Switchboard::meet(const Job& job, Open& open, const wire::Ask::Meet& request) {
  Meeting fresh;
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

  std::shared_ptr<Meeting> meeting = meetings_[key].lock();
  if (!meeting) {
    fresh.answer.set_number(++last_number_);
    meetings_[key] = meeting = std::make_shared<Meeting>(std::move(fresh));
  }
  if (meeting->answer.data().size() + request.data().size() > kMostMeetingBytes) {
    return fail("jobs may exchange at most {} bytes at once", kMostMeetingBytes);
  }
  if (meeting->missing.erase(open.asker) == 0) return fail("the caller is not awaited");
  meeting->answer.mutable_data()->append(request.data());
  if (meeting->missing.empty()) meetings_.erase(key);
  open.check = [this, meeting, asker = job.id()] { return check_meeting(*meeting, asker); };
  return {};
}

Switchboard::Verdict Switchboard::check_meeting(const Meeting& meeting, JobId asker) {
  for (const auto& [id, ranks] : meeting.members) {
    const Job* job = jobs_.find(id);
    if (job == nullptr) return gone();
    const auto has_ended = [&](Rank rank) { return job->record.has_ended(rank); };
    if (!meeting.missing.empty() && job->record.ended_ranks() > 0 &&
        std::any_of(ranks.begin(), ranks.end(), has_ended)) {
      return gone();
    }
  }
  if (!meeting.missing.empty()) return std::nullopt;
  wire::Answer answer = meeting.answer;
  for (const auto& [id, ranks] : meeting.members) {
    if (id != asker) answer.add_jobs(describe_for_others(*jobs_.find(id)).SerializeAsString());
  }
  return answer;
}

Result<> Switchboard::fetch(const Job& job, Open& open, wire::Ask ask) {
  const wire::Process& process = ask.fetch().process();
  const Job& other = *RANKD_TRY(find_job(job, process.name_space()));
  if (process.rank() >= other.record.size()) {
    // Not one rank's data, but the job's.
    wire::Answer description;
    description.add_jobs(describe_for_others(other).SerializeAsString());
    answer(open, std::move(description));
    return {};
  }
  const auto relayed = std::make_shared<Relayed>(
      Shepherd{other.id(), other.record.place(Rank(process.rank())).node});
  ask.set_serial(++last_number_);
  if (!relay(other, relayed->target.node, ask)) return gone();
  fetches_[last_number_] = relayed;
  open.needs = {relayed->target};
  open.check = [relayed]() -> Verdict { return relayed->answer; };
  return {};
}

void Switchboard::relay_event(const Job& job, uint32_t from, const wire::Ask& ask) {
  const Job& root = jobs_.root_of(job);
  std::set<JobId> family = root.children;
  family.insert(root.id());
  for (const JobId id : family) {
    const Job& member = *jobs_.find(id);
    for (int node = 0; node < member.record.plan().nodes_size(); ++node) {
      if (id != job.id() || static_cast<uint32_t>(node) != from) relay(member, node, ask);
    }
  }
}

Result<wire::Answer> Switchboard::survey(const Job& job, const std::string& name_space) {
  wire::Answer answer;
  for (const auto& [id, other] : jobs_.all()) {
    if (other.header.uid() == job.header.uid() && other.record.planned() && !other.ended()) {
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

Result<> Switchboard::signal(const Job& job, const wire::Ask& ask) {
  if (ask.signal().signal() == 0 || ask.signal().signal() >= NSIG) return fail("no such signal");
  for (const wire::Members& targets : ask.signal().targets()) {
    const Job& other = *RANKD_TRY(find_job(job, targets.name_space()));
    std::set<uint32_t> nodes;
    for (const Rank rank : RANKD_TRY(parse_rank_selection(targets.ranks(), other.record.size()))) {
      nodes.insert(other.record.place(rank).node);
    }
    wire::Ask part;
    part.mutable_signal()->set_signal(ask.signal().signal());
    *part.mutable_signal()->add_targets() = targets;
    for (const uint32_t node : nodes) relay(other, node, part);
  }
  return {};
}

Result<const Job*> Switchboard::find_job(const Job& asker, const std::string& name_space) {
  for (const auto& [id, job] : jobs_.all()) {
    if (job.header.uid() == asker.header.uid() && job.header.name_space() == name_space &&
        job.record.planned() && !job.ended()) {
      return &job;
    }
  }
  return fail_as(ErrorKind::kNotFound, "you have no running job with that namespace");
}

bool Switchboard::is_gone(Shepherd shepherd) {
  const Job* job = jobs_.find(shepherd.job);
  return job == nullptr || job->record.node(shepherd.node).done;
}

bool Switchboard::relay(const Job& job, uint32_t node, const wire::Ask& ask) {
  wire::JobOrder* order = jobs_.order_for(job, node);
  if (order != nullptr) *order->mutable_order()->mutable_relayed() = ask;
  return order != nullptr;
}

void Switchboard::answer(const Open& open, Result<wire::Answer> result) {
  wire::JobOrder* order = jobs_.order_for(*jobs_.find(open.asker.job), open.asker.node);
  if (order == nullptr) return;
  wire::Answer& answer = *order->mutable_order()->mutable_answer();
  if (result) {
    answer = *std::move(result);
  } else {
    *answer.mutable_refusal() = make_refusal(result.error()).refusal();
  }
  answer.set_serial(open.serial);
}

int64_t Switchboard::review() {
  int64_t deadline_ns = kNever;
  std::erase_if(open_, [&](const Open& open) {
    if (is_gone(open.asker)) return true;
    Verdict verdict = open.check();
    if (verdict && !*verdict) {
      if (std::ranges::any_of(open.needs, std::bind_front(&Switchboard::is_gone, this))) {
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
  const auto is_expired = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(meetings_, is_expired);
  std::erase_if(fetches_, is_expired);
  names_.forget_jobs(
      [this](JobId id) { return jobs_.find(id) == nullptr || jobs_.find(id)->ended(); });
  return deadline_ns;
}

void Switchboard::node_gone(const Node& node) {
  const auto is_there = [&](Shepherd shepherd) {
    return jobs_.index_of(node, shepherd.job) == shepherd.node;
  };
  std::erase_if(open_, [&](const Open& open) {
    if (is_gone(open.asker) || is_there(open.asker)) return true;
    if (std::ranges::none_of(open.needs, is_there)) return false;
    answer(open, fail_as(ErrorKind::kUnavailable, "{} is out of contact", node.name()));
    return true;
  });
}

}  // namespace rankd
