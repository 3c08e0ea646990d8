#include "lib/shepherd/inspect/inspector.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <ranges>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/model/job/signal_inbox.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kUsageInterval(500);
constexpr std::chrono::milliseconds kTreeTick(100);
constexpr std::string_view kPidPlaceholder = "%{pid}";

bool is_traced_by_another(pid_t pid) {
  const pid_t tracer = parse_number<pid_t>(read_status_field(pid, "TracerPid")).value_or(0);
  return tracer != 0 && tracer != getpid();
}

// Adds a process's first thread that still runs, and the others if the order asks for them.
void add_threads(const wire::SampleOrder& order, uint32_t local, pid_t pid,
                 std::vector<StackSampling::Thread>& threads) {
  const pid_t first = first_live_thread(pid);
  threads.push_back({local, first, first});
  if (!order.stacks().all_threads()) return;
  for (const pid_t id : list_threads(pid)) {
    if (id != first && id != pid) threads.push_back({local, first, id});
  }
}

// Adds the first thread of each of the program's descendants.
void add_children(const ProcessTree& processes, uint32_t local, pid_t program,
                  std::vector<StackSampling::Thread>& threads) {
  constexpr size_t kMostChildren = 64;
  const std::vector<pid_t> family = processes.family_of(program);
  for (const pid_t child : family | std::views::drop(1) | std::views::take(kMostChildren)) {
    if (processes.state_of(child).state != 'Z') threads.push_back({local, child, child, true});
  }
}

}  // namespace

Inspector::Inspector(Loop& loop, const JobMap& map, Ranks& ranks, const OutputCollector& output,
                     Host host)
    : loop_(loop),
      map_(map),
      ranks_(ranks),
      output_(output),
      host_(std::move(host)),
      tracer_({.on_crash = std::bind_front(&CrashWatch::handle_crash, &crashes_),
               .on_new_program = std::bind_front(&CrashWatch::handle_new_program, &crashes_)}),
      crashes_(loop, tracer_, ranks),
      tree_(map.launch.node(),
            {.clock = monotonic_ns,
             .transmit = host_.transmit,
             .tell_controller = std::bind_front(&Inspector::tell_controller, this)}),
      tree_timer_(loop,
                  [this] {
                    tree_.tick();
                    if (!tree_.is_idle()) tree_timer_.start(kTreeTick);
                  }),
      gpus_(loop, ranks, map.launch.spec()),
      commands_(loop, {.prepare = std::bind_front(&Inspector::prepare_command, this),
                       .answer =
                           [this](wire::ExecAnswer answer) {
                             wire::RankRequest request;
                             *request.mutable_exec() = std::move(answer);
                             host_.send(request);
                           }}),
      is_held_(map.launch.spec().hold() != v1::HOLD_NONE) {}

// A held job is waiting for a debugger, and a process can have only one tracer.
bool Inspector::watches_crashes() const {
  const v1::JobSpec& spec = map_.launch.spec();
  return spec.ending().stack_traces() && spec.hold() == v1::HOLD_NONE;
}

void Inspector::watch(pid_t rank) {
  tracer_.watch(rank);
  kill(rank, SIGCONT);
}

void Inspector::begin() {
  const v1::JobSpec& spec = map_.launch.spec();
  if (spec.count_threads()) thread_watch_.emplace(loop_, ranks_);
  // A held rank is expected not to connect.
  if (map_.size() > 1 && !is_held_) {
    wireup_watch_.emplace(loop_, map_, ranks_, [this](const std::string& finding) {
      wire::RankRequest request;
      // Without this flag, an earlier controller would take the shepherd for too old.
      request.set_repeatable(true);
      request.set_unconnected(to_valid_utf8(finding));
      host_.send(request);
    });
  }
  if (spec.measure_gpus()) gpu_watch_.emplace(loop_, ranks_, gpus_);
  if (spec.ending().idle_timeout_ms() != 0) watch_idleness();
}

void Inspector::watch_idleness() {
  const v1::Ending& ending = map_.launch.spec().ending();
  const auto tell = [this](bool idle) {
    wire::RankRequest request;
    request.set_idle(idle);
    host_.send(request);
  };
  const auto count_progress = [this] {
    return progress_file_ ? progress_file_->changes() : output_.bytes_read();
  };
  idle_watch_.emplace(loop_, std::chrono::milliseconds(ending.idle_timeout_ms()),
                      IdleWatch::Callbacks{count_progress, [this] { return find_pause(); }, tell});
  if (ending.progress_file().empty() || ranks_.all_ended()) return;
  const uint32_t first = std::ranges::min(ranks_.running() | std::views::values);
  const Result<SpawnRequest> beside = host_.beside_rank(first, {"/bin/true"});
  const std::filesystem::path directory(beside ? beside->directory
                                               : map_.launch.spec().directory());
  progress_file_.emplace(directory / ending.progress_file(), idle_watch_->gap());
}

IdleWatch::Pause Inspector::find_pause() const {
  using enum IdleWatch::Pause;
  if (is_held_ || output_.is_blocked()) return kExplained;
  // A sample of stacks stops the ranks too. One is taken before an idle job is stopped, and must
  // not make the job look paused.
  if (!samplings_.empty()) return kNone;
  size_t stopped = 0;
  for (const auto& [pid, local] : ranks_.running()) {
    const char state = read_process_state(pid).value_or(ProcessState()).state;
    if (state != 'T' && state != 't') continue;
    if (is_suspended_ || is_traced_by_another(pid)) return kExplained;
    ++stopped;
  }
  return stopped > 0 && stopped == ranks_.running().size() ? kUnexplained : kNone;
}

void Inspector::handle_order(const wire::Order& order) {
  if (order.sample().has_stacks()) sample_stacks(order.sample());
  if (order.sample().has_usage()) sample_usage(order.sample());
  if (order.has_stop() && wireup_watch_) wireup_watch_->handle_stop();
  if (order.has_exec()) commands_.handle_order(order.exec());
  if (order.requests_lost()) controller_lost();
  if (order.signal() == SIGCONT) is_held_ = is_suspended_ = false;
  is_suspended_ |= is_suspending_signal(order.signal());
}

bool Inspector::handle_packet(const PacketView& packet) {
  if (!tree_.handle_packet(packet)) return false;
  tree_timer_.start_unless_running(kTreeTick);
  return true;
}

void Inspector::handle_status(pid_t pid, int status) {
  tracer_.handle_status(pid, status);
  commands_.handle_exit(pid, status);
}

void Inspector::review() {
  crashes_.review();
  // The shepherd would take a running helper for a process that the ranks have left behind.
  if (ranks_.all_ended()) gpus_.cancel();
  if (wireup_watch_) wireup_watch_->review();
  for (std::optional<StackSampling>& sampling : samplings_) sampling->review();
}

void Inspector::controller_lost() {
  commands_.hang_up_all();
  if (idle_watch_) idle_watch_->controller_lost();
}

void Inspector::tell_controller(wire::Sample sample) const {
  wire::RankRequest request;
  *request.mutable_sample() = std::move(sample);
  host_.send(request);
}

// The local rank and the pid of each listed rank that runs here. An empty list is all.
std::vector<std::pair<uint32_t, pid_t>> Inspector::find_ranks(const std::string& list) const {
  const RankSet wanted = list.empty() ? map_.all_ranks() : RankSet::parse(list).value_or(RankSet());
  std::vector<std::pair<uint32_t, pid_t>> found;
  for (const auto& [pid, local] : ranks_.running()) {
    if (wanted.contains(map_.rank(local))) found.emplace_back(local, pid);
  }
  return found;
}

void Inspector::sample_stacks(const wire::SampleOrder& order) {
  const StackRequest request{order, monotonic_ns()};
  tree_.open(order.ticket(), NodeSet::parse(order.nodes()).value_or(NodeSet()));
  tree_timer_.start_unless_running(kTreeTick);
  const ProcessTree processes;
  std::vector<StackSampling::Thread> threads;
  for (const auto& [local, rank] : find_ranks(order.stacks().ranks())) {
    const pid_t program = processes.real_program_of(rank);
    add_threads(order, local, program, threads);
    if (order.stacks().all_threads()) add_children(processes, local, program, threads);
  }
  start_sampling(request, std::move(threads),
                 std::bind_front(&Inspector::resample_ended, this, request));
}

// A wrapper's child can end before it is stopped. Sample the rank's own process in that case.
void Inspector::resample_ended(const StackRequest& request,
                               std::span<StackSampling::Thread> taken) {
  const wire::SampleOrder& order = request.order;
  std::vector<StackSampling::Thread> results(taken.begin(), taken.end());
  std::vector<StackSampling::Thread> again;
  for (const auto& [local, rank] : find_ranks(order.stacks().ranks())) {
    const auto first = std::ranges::find(results, local, &StackSampling::Thread::local);
    if (first == results.end() || !first->has_ended()) continue;
    std::erase_if(results, [&](const auto& thread) { return thread.local == local; });
    add_threads(order, local, rank, again);
  }
  if (again.empty()) {
    finish_stacks(order, results);
    return;
  }
  start_sampling(request, std::move(again), [this, order, results](auto retaken) mutable {
    results.insert(results.end(), retaken.begin(), retaken.end());
    finish_stacks(order, results);
  });
}

void Inspector::start_sampling(const StackRequest& request,
                               std::vector<StackSampling::Thread> threads,
                               std::function<void(std::span<StackSampling::Thread>)> done) {
  const auto sampling = samplings_.emplace(samplings_.end());
  sampling->emplace(loop_, tracer_, std::move(threads), request.order.stacks().all_frames(),
                    request.asked_ns, [this, sampling, done = std::move(done)] {
                      done((*sampling)->threads());
                      samplings_.erase(sampling);
                    });
}

void Inspector::finish_stacks(const wire::SampleOrder& order,
                              std::span<StackSampling::Thread> threads) {
  SampleSum sum;
  for (StackSampling::Thread& thread : threads) {
    RankSet rank;
    rank.insert(map_.rank(thread.local));
    const bool is_first = thread.id == thread.pid && !thread.is_of_child;
    if (!thread.stack) {
      if (is_first) sum.add_unsampled(thread.stack.error().message, rank);
      continue;
    }
    if (!is_first) {
      thread.stack->set_thread(to_valid_utf8((thread.is_of_child ? "child " : "") +
                                             read_status_field(thread.id, "Name")));
    }
    // Drop the innermost offset. Otherwise ranks in the same loop of a stripped program would each
    // have a different stack.
    if (!order.stacks().all_frames()) thread.stack->mutable_frames()->rbegin()->clear_offset();
    sum.add(*std::move(thread.stack), rank);
  }
  wire::Sample sample = sum.to_message();
  sample.set_nodes(std::to_string(map_.launch.node()));
  tree_.add_own(order.ticket(), sample);
}

// Unlike stacks, usage figures cannot be merged, so they go straight to the controller.
void Inspector::sample_usage(const wire::SampleOrder& order) {
  std::map<pid_t, UsageReading> first;
  const ProcessTree before;
  for (const auto& [local, pid] : find_ranks(order.usage().ranks()))
    first[pid] = read_usage(before, pid);
  // The GPUs are read during the interval, which a slow driver prolongs.
  const auto end = std::chrono::steady_clock::now() + kUsageInterval;
  gpus_.read([this, order, end, first = std::move(first)](const GpuUsageByRank& gpus) {
    const auto timer = usage_timers_.emplace(usage_timers_.end());
    timer->emplace(loop_, [this, order, timer, first, gpus] {
      finish_usage(order, first, gpus);
      usage_timers_.erase(timer);
    });
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(end - std::chrono::steady_clock::now());
    (*timer)->start(std::max(left, std::chrono::milliseconds(0)));
  });
}

void Inspector::finish_usage(const wire::SampleOrder& order,
                             const std::map<pid_t, UsageReading>& first,
                             const GpuUsageByRank& gpus) const {
  wire::Sample sample;
  sample.set_ticket(order.ticket());
  sample.set_nodes(std::to_string(map_.launch.node()));
  const ProcessTree after;
  for (const auto& [local, pid] : find_ranks(order.usage().ranks())) {
    if (!first.contains(pid)) continue;
    v1::RankUsage& usage = *sample.add_usage();
    usage = usage_between(first.at(pid), read_usage(after, pid));
    usage.set_rank(map_.rank(local).value);
    // A rank may have changed its own binding.
    const Result<CpuSet> cpus = read_affinity(after.real_program_of(pid));
    usage.set_cpus(cpus && !map_.launch.synthetic_topology() ? cpus->to_string()
                                                             : map_.binding(local).cpus());
    if (gpus.contains(local)) *usage.mutable_gpu() = gpus.at(local);
  }
  tell_controller(std::move(sample));
}

Result<SpawnRequest> Inspector::prepare_command(const wire::ExecRequest& request) {
  const auto ranks = find_ranks(std::to_string(request.rank()));
  if (ranks.empty()) return fail_as(ErrorKind::kBusy, "rank {} is not running", request.rank());
  const auto [local, pid] = ranks.front();
  std::vector<std::string> argv(request.start().argv().begin(), request.start().argv().end());
  std::optional<ProcessTree> processes;
  pid_t program = pid;
  for (std::string& word : argv) {
    for (size_t at = 0; (at = word.find(kPidPlaceholder, at)) != std::string::npos;) {
      if (!processes) program = processes.emplace().real_program_of(pid);
      word.replace(at, kPidPlaceholder.size(), std::to_string(program));
    }
  }
  // The command may be a debugger, so detach our own tracer from the rank.
  if (processes && watches_crashes()) {
    for (const pid_t process : processes->family_of(pid)) {
      for (const pid_t thread : list_threads(process)) tracer_.stop_watching(thread);
    }
  }
  SpawnRequest command = RANKD_TRY(host_.beside_rank(local, std::move(argv)));
  if (const std::string& type = request.start().terminal_type(); !type.empty()) {
    std::erase_if(command.environment,
                  [](const auto& entry) { return entry.starts_with("TERM="); });
    command.environment.push_back("TERM=" + type);
  }
  return command;
}

}  // namespace rankd
