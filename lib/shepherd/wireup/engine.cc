#include "lib/shepherd/wireup/engine.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "lib/base/core/text.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/command/transport_key.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr int64_t kChannelTick = Channel::kTickMs * kMillisecond;
constexpr std::string_view kCannotSpawn = "rankd: cannot spawn";

Failure rank_died() { return fail_as(ErrorKind::kRankDied, "a rank that takes part has died"); }

void add_members(const ProcessSet& processes,
                 google::protobuf::RepeatedPtrField<wire::Members>& members) {
  for (const auto& [name_space, ranks] : processes) {
    wire::Members& some = *members.Add();
    some.set_name_space(name_space);
    some.set_ranks(ranks ? ranks->to_string() : "all");
  }
}

}  // namespace

WireupEngine::WireupEngine(const JobMap& map, Host host)
    : map_(map),
      host_(std::move(host)),
      phases_(map),
      exchange_(map.launch.node(), map.hosts.size(),
                {.transmit =
                     [this](const PacketView& packet) {
                       host_.transmit(packet);
                       wake_by(host_.clock() + kChannelTick);
                     },
                 .on_fetch = std::bind_front(&WireupEngine::serve_fetch, this)}),
      requests_({.send = host_.send, .on_giving_up = [this] { give_up_controller(); }}),
      served_fetches_({.clock = host_.clock,
                       .wake_by = std::bind_front(&WireupEngine::wake_by, this),
                       .read_data =
                           [this](Rank rank, Exchange::FetchDone done) {
                             server_.read_data(rank, std::move(done));
                           }}),
      known_jobs_{map.launch.name_space()},
      has_family_(map.launch.has_spawner()),
      is_held_(map.launch.spec().hold() == v1::HOLD_IN_INIT) {}

void WireupEngine::connected(Rank rank) {
  const bool is_first = !phases_.any_connected();
  phases_.connect(rank);
  host_.on_phase_change();
  if (is_first) host_.on_first_connection();
}

void WireupEngine::when_released(std::function<void()> go_on) {
  if (is_held_) {
    awaiting_release_.push_back(std::move(go_on));
  } else {
    go_on();
  }
}

void WireupEngine::finalized(Rank rank) {
  phases_.finalize(rank);
  served_fetches_.rank_finished(rank);
  host_.on_phase_change();
}

void WireupEngine::aborted(Rank rank, int code, std::string_view message, int64_t time_ns) const {
  host_.on_abort(rank, code, message, time_ns);
}

void WireupEngine::log(Rank rank, v1::Stream stream, std::string_view text) const {
  host_.write_output(rank, stream, text);
}

void WireupEngine::reject(Rank rank, const Error& why) const {
  host_.fail_job({why.kind, fmt::format("rank {}: {}", rank.value, why.message)});
}

void WireupEngine::barrier(const RankSet& members, uint32_t tag, Done<> done) {
  if (members.intersects(dead_)) {
    done(rank_died());
    return;
  }
  const auto entry = in_barrier_.try_emplace({members, tag}).first;
  entry->second.push_back(std::move(done));
  const auto is_member = [&](uint32_t rank) { return members.contains(Rank(rank)); };
  const bool is_whole_job = members.size() == map_.size();
  const size_t local_members =
      is_whole_job ? map_.local_size()
                   : std::ranges::count_if(map_.launch.node_plan().ranks(), is_member);
  if (entry->second.size() < local_members) return;
  fence(tag == 0 ? "pmi" : fmt::format("pmi{}", tag), members,
        is_whole_job && tag == 0 ? store_.drain_new_pairs() : store_.new_pairs(),
        [this,
         waiting = std::move(in_barrier_.extract(entry).mapped())](const Result<Gathered>& all) {
          if (all) store_.merge(all->data);
          for (const Done<>& leave : waiting) leave(all ? Result<>() : Failure(all.error()));
        });
}

// Nothing if one of the processes is not a rank of this job.
std::optional<RankSet> WireupEngine::ranks_of_this_job(const ProcessSet& processes) const {
  const auto own = processes.find(map_.launch.name_space());
  if (own == processes.end() || processes.size() > 1) return std::nullopt;
  const RankSet ranks = own->second.value_or(map_.all_ranks());
  return map_.all_ranks().includes(ranks) ? std::optional(ranks) : std::nullopt;
}

// Nothing if the call takes over a collective that is open already.
std::optional<WireupEngine::Done<WireupEngine::Gathered>> WireupEngine::limit_time(
    std::string_view purpose, const ProcessSet& members, uint32_t timeout_s, Done<Gathered> done) {
  std::string name(purpose);
  for (const auto& [name_space, ranks] : members)
    name += fmt::format(" {}:{}", name_space, ranks ? ranks->to_string() : "all");
  const int64_t deadline_ns = timeout_s == 0 ? kNever : host_.clock() + timeout_s * kSecond;
  wake_by(deadline_ns);
  return timeouts_.add(name, deadline_ns, std::move(done));
}

void WireupEngine::collective(std::string_view purpose, const ProcessSet& members, std::string data,
                              Done<Gathered> done, uint32_t timeout_s) {
  std::optional<RankSet> ranks = ranks_of_this_job(members);
  if (!ranks) {
    group(purpose, members, std::move(data), std::move(done), timeout_s);
  } else if (auto in_time = limit_time(purpose, members, timeout_s, std::move(done))) {
    fence(purpose, *std::move(ranks), data, *std::move(in_time));
  }
}

void WireupEngine::hold_collective(std::string_view purpose, const ProcessSet& members,
                                   Done<Gathered> done, uint32_t timeout_s) {
  const auto own = members.find(map_.launch.name_space());
  RankSet ranks = own != members.end() && own->second ? *own->second : map_.all_ranks();
  if (ranks.intersects(dead_)) {
    done(rank_died());
  } else if (auto in_time = limit_time(purpose, members, timeout_s, std::move(done))) {
    collectives_.push_back(std::make_shared<OpenCollective>(std::move(ranks), *std::move(in_time)));
  }
}

void WireupEngine::fence(std::string_view purpose, RankSet members, std::string_view data,
                         Done<Gathered> done) {
  if (members.intersects(dead_)) {
    done(rank_died());
    return;
  }
  NodeSet nodes;
  for (const Rank rank : members) nodes.insert(NodeIndex(map_.node_of[rank.value]));
  phases_.set_in_fence(members, true);
  host_.on_phase_change();
  const std::string name = fmt::format("{} {}", purpose, members.to_string());
  const auto open = std::make_shared<OpenCollective>(std::move(members), std::move(done));
  collectives_.push_back(open);
  exchange_.fence(name, nodes, data, [this, open](std::optional<std::string> all) {
    close(open, all ? Result<Gathered>(Gathered{*std::move(all)}) : rank_died());
  });
}

void WireupEngine::close(const std::shared_ptr<OpenCollective>& open, Result<Gathered> result) {
  if (collectives_.remove(open) == 0) return;
  phases_.set_in_fence(open->members, false);
  host_.on_phase_change();
  open->done(std::move(result));
}

void WireupEngine::group(std::string_view purpose, const ProcessSet& members, std::string data,
                         Done<Gathered> done, uint32_t timeout_s) {
  std::optional<Done<Gathered>> in_time = limit_time(purpose, members, timeout_s, std::move(done));
  if (!in_time) return;
  wire::RankRequest request;
  request.mutable_collective()->set_purpose(std::string(purpose));
  add_members(members, *request.mutable_collective()->mutable_members());
  request.mutable_collective()->set_data(std::move(data));
  send_request(Rank(), std::move(request),
               [done = *std::move(in_time)](const Result<wire::Answer>& answer) {
                 done(answer ? Result<Gathered>(Gathered{answer->data(), answer->number()})
                             : Failure(answer.error()));
               });
}

void WireupEngine::fetch(const wire::Process& process, Done<Fetched> done,
                         const wire::AwaitedKey& awaited) {
  if (process.name_space() != map_.launch.name_space()) {
    fetch_from_other_job(process, awaited, std::move(done));
  } else if (process.rank() < map_.size()) {
    exchange_.fetch(
        map_.node_of[process.rank()], Rank(process.rank()),
        [done = std::move(done)](int status, std::string data) {
          done(Fetched{status, std::move(data)});
        },
        awaited);
  } else {
    done(fail_as(ErrorKind::kNotFound, "the job has no rank {}", process.rank()));
  }
}

void WireupEngine::fetch_from_other_job(const wire::Process& process,
                                        const wire::AwaitedKey& awaited, Done<Fetched> done) {
  // A rank's data is of use only to a server that knows the rank's job. So first ask for a rank
  // that the job does not have, which returns the job's description.
  const bool describe_first = !known_jobs_.contains(process.name_space());
  wire::RankRequest request;
  wire::RankRequest::Fetch& question = *request.mutable_fetch();
  *question.mutable_process() = process;
  *question.mutable_awaited() = awaited;
  if (describe_first) question.mutable_process()->set_rank(UINT32_MAX);
  send_request(Rank(), std::move(request),
               [=, this, done = std::move(done)](const Result<wire::Answer>& answer) {
                 if (!answer) {
                   done(Failure(answer.error()));
                 } else if (describe_first && known_jobs_.contains(process.name_space())) {
                   fetch_from_other_job(process, awaited, done);
                 } else {
                   done(Fetched{answer->status(), answer->data()});
                 }
               });
}

void WireupEngine::serve_fetch(Rank rank, const wire::AwaitedKey& awaited,
                               Exchange::FetchDone done) {
  if (!map_.local_rank(rank) || !server_.read_data) {
    done(kFetchNotFound, {});
    return;
  }
  served_fetches_.serve(rank, awaited, std::move(done));
}

void WireupEngine::publish(Rank rank, wire::RankRequest::Publish names, Done<> done) {
  for (wire::Name& name : *names.mutable_names()) {
    name.mutable_publisher()->set_name_space(map_.launch.name_space());
    name.mutable_publisher()->set_rank(rank.value);
  }
  wire::RankRequest request;
  *request.mutable_publish() = std::move(names);
  request_without_result(rank, std::move(request), std::move(done));
}

void WireupEngine::look_up(Rank rank, wire::RankRequest::Lookup keys,
                           Done<std::vector<wire::Name>> done) {
  wire::RankRequest request;
  *request.mutable_lookup() = std::move(keys);
  send_request(rank, std::move(request),
               [done = std::move(done)](const Result<wire::Answer>& answer) {
                 if (answer) {
                   done(std::vector(answer->names().begin(), answer->names().end()));
                 } else {
                   done(Failure(answer.error()));
                 }
               });
}

void WireupEngine::unpublish(Rank rank, wire::RankRequest::Unpublish keys, Done<> done) {
  wire::RankRequest request;
  *request.mutable_unpublish() = std::move(keys);
  request_without_result(rank, std::move(request), std::move(done));
}

void WireupEngine::spawn(Rank rank, Result<wire::RankRequest::Spawn> apps, Done<std::string> done) {
  if (!apps) {
    log(rank, v1::STREAM_STDERR, message_line(kCannotSpawn, apps.error().message));
    done(Failure(apps.error()));
    return;
  }
  has_family_ = true;
  const std::string key = transport_key(map_.launch.spec(), map_.launch.name_space());
  for (v1::App& app : *apps->mutable_apps()) hand_down_transport_key(key, app);
  wire::RankRequest request;
  request.set_rank(rank.value);
  *request.mutable_spawn() = *std::move(apps);
  requests_.ask(
      std::move(request), [this, rank, done = std::move(done)](const wire::Answer& answer) {
        wire::Launch child;
        if (answer.jobs().empty() || !child.ParseFromString(answer.jobs(0))) {
          log(rank, v1::STREAM_STDERR, message_line(kCannotSpawn, answer.refusal().message()));
          done(Failure(error_of(answer.refusal())));
          return;
        }
        // Complete the spawn before describing the new job. If the PMIx server already knew the
        // job, it would describe it to the spawning rank alone. In Open MPI 5 that rank would then
        // count the new ranks as local while they counted it as remote, so the two sides would
        // choose different collective algorithms, and hang.
        done(child.name_space());
        introduce_jobs(answer);
      });
}

void WireupEngine::notify(Rank rank, wire::RankRequest::Event event) {
  event.mutable_source()->set_name_space(map_.launch.name_space());
  event.mutable_source()->set_rank(rank.value);
  wire::RankRequest request;
  *request.mutable_event() = std::move(event);
  send_request(rank, std::move(request), [](const Result<wire::Answer>& /*answer*/) {});
}

void WireupEngine::signal(Rank rank, const ProcessSet& targets, int number, Done<> done) {
  wire::RankRequest request;
  request.mutable_signal()->set_signal(number);
  add_members(targets, *request.mutable_signal()->mutable_targets());
  request_without_result(rank, std::move(request), std::move(done));
}

void WireupEngine::survey(Rank rank, const std::string& name_space, Done<wire::Answer> done) {
  wire::RankRequest request;
  request.mutable_survey()->set_name_space(to_valid_utf8(name_space));
  send_request(rank, std::move(request), std::move(done));
}

void WireupEngine::send_request(Rank rank, wire::RankRequest request, Done<wire::Answer> done) {
  request.set_rank(rank.value);
  requests_.ask(std::move(request), [this, done = std::move(done)](wire::Answer answer) {
    introduce_jobs(answer);
    done(answer.has_refusal() ? Failure(error_of(answer.refusal()))
                              : Result<wire::Answer>(std::move(answer)));
  });
}

void WireupEngine::request_without_result(Rank rank, wire::RankRequest request, Done<> done) {
  send_request(rank, std::move(request),
               [done = std::move(done)](const Result<wire::Answer>& answer) {
                 done(answer ? Result<>() : Failure(answer.error()));
               });
}

void WireupEngine::introduce_jobs(const wire::Answer& answer) {
  for (const std::string& description : answer.jobs()) {
    wire::Launch launch;
    if (launch.ParseFromString(description) && known_jobs_.insert(launch.name_space()).second &&
        server_.on_other_job) {
      server_.on_other_job(JobMap(std::move(launch)));
    }
  }
}

void WireupEngine::rank_ended(Rank rank) { served_fetches_.rank_finished(rank); }

void WireupEngine::handle_order(const wire::Order& order) {
  if (order.has_answer()) requests_.handle_answer(order.answer());
  if (order.has_relayed()) handle_relayed(order.relayed());
  if (order.requests_lost()) controller_lost();
  if (order.signal() == SIGCONT) {
    is_held_ = false;
    for (const auto& go_on : std::exchange(awaiting_release_, {})) go_on();
  }
  if (const Result<> taken = handle_losses(order); !taken) host_.fail_job(taken.error());
}

Result<> WireupEngine::handle_losses(const wire::Order& order) {
  if (order.has_deaths())
    handle_deaths(RANKD_TRY(within("the dead ranks", RankSet::parse(order.deaths()))));
  if (order.has_lost_nodes())
    exchange_.lose_nodes(RANKD_TRY(within("the lost nodes", NodeSet::parse(order.lost_nodes()))));
  return {};
}

void WireupEngine::handle_deaths(const RankSet& dead) {
  const RankSet newly_dead = dead - dead_;
  if (newly_dead.empty()) return;
  dead_ |= newly_dead;
  if (server_.on_deaths) server_.on_deaths(newly_dead);
  for (auto& [barrier, waiting] : in_barrier_) {
    if (!barrier.first.intersects(newly_dead)) continue;
    for (const Done<>& leave : std::exchange(waiting, {})) leave(rank_died());
  }
  for (const auto& open : std::list(collectives_)) {
    if (open->members.intersects(newly_dead)) close(open, rank_died());
  }
}

// Handles a request of a rank on another node, which the controller has relayed.
void WireupEngine::handle_relayed(const wire::RankRequest& request) {
  if (request.has_event() && server_.on_event) server_.on_event(request.event());
  for (const wire::Members& targets : request.signal().targets()) {
    for (const Rank rank : parse_rank_selection(targets.ranks(), map_.size()).value_or(RankSet())) {
      if (map_.local_rank(rank))
        host_.signal_rank(rank, static_cast<int>(request.signal().signal()));
    }
  }
  if (!request.has_fetch()) return;
  serve_fetch(Rank(request.fetch().process().rank()), request.fetch().awaited(),
              [this, ticket = request.serial()](int status, std::string data) {
                wire::RankRequest reply;
                wire::RankRequest::Fetched& fetched = *reply.mutable_fetched();
                fetched.set_ticket(ticket);
                fetched.set_status(status);
                fetched.set_data(std::move(data));
                if (reply.ByteSizeLong() > PendingRequests::kLongestRequest) {
                  fetched.set_status(kFetchTooLarge);
                  fetched.clear_data();
                }
                requests_.ask(std::move(reply), nullptr);
              });
}

void WireupEngine::controller_lost() {
  requests_.link_lost(host_.clock());
  wake_by(requests_.due_ns());
}

// Fails a job that spawns or was spawned. The controller may have carried out a request that this
// node now reports as failed, and the related jobs' ranks would then wait for ever.
void WireupEngine::give_up_controller() const {
  if (!has_family_) return;
  host_.fail_job({ErrorKind::kUnavailable,
                  "the controller was out of reach while the job was spawning ranks or meeting "
                  "spawned ones"});
}

void WireupEngine::handle_packet(const PacketView& packet) {
  exchange_.receive(packet);
  wake_by(host_.clock() + kChannelTick);
}

void WireupEngine::wake_by(int64_t time_ns) {
  if (time_ns >= timer_ns_) return;
  timer_ns_ = time_ns;
  host_.set_timer(std::max<int64_t>(time_ns - host_.clock(), 0));
}

void WireupEngine::tick() {
  timer_ns_ = kNever;
  const int64_t now_ns = host_.clock();
  exchange_.tick();
  served_fetches_.tick();
  timeouts_.expire(now_ns);
  if (requests_.due_ns() <= now_ns) requests_.repeat();
  if (!exchange_.settled()) wake_by(now_ns + kChannelTick);
  wake_by(std::min(requests_.due_ns(), timeouts_.next_deadline_ns()));
}

}  // namespace rankd
