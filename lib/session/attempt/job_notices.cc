#include "lib/session/attempt/job_notices.h"

#include "lib/base/core/text.h"
#include "lib/report/stack_text.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kProgressGap(500);
// A shorter wait for cores is common between consecutive jobs, and is not reported.
constexpr std::chrono::seconds kQueueNoticeDelay(1);
constexpr int64_t kSlowStart = 3 * kSecond;
// Ranks often wait in MPI_Finalize for one that is still writing results.
constexpr int64_t kSlowFence = 30 * kSecond;
constexpr uint32_t kMostSlowTasksNamed = 10;
constexpr uint32_t kMostLeftoverNotices = 4;

bool is_starting(const JobRecord& job) {
  for (int index = 0; index < job.plan().nodes_size(); ++index) {
    const std::vector<RankSet>& phases = job.node(index).phases;
    if (phases.empty() || !phases[v1::PHASE_UNCONNECTED].empty()) return true;
  }
  return false;
}

}  // namespace

JobNotices::JobNotices(const RunContext& context, const AttachedJob& job, Told& told,
                       AttemptDisplay& display, std::function<bool()> is_wait_expected)
    : context_(context),
      attached_(job),
      told_(told),
      display_(display),
      is_wait_expected_(std::move(is_wait_expected)),
      queue_timer_(context.clock.make_timer([this] { tell_of_queue(); })),
      progress_timer_(context.clock.make_timer([this] { check_progress(); })) {}

std::string JobNotices::prefix() const {
  const v1::JobSpec& spec = job().spec();
  return spec.has_task() ? fmt::format("rankrun: task {}", spec.task().index()) : "rankrun";
}

void JobNotices::say(const std::string& message) const {
  display_.write_text(message_line(prefix(), message));
}

std::string JobNotices::describe_usage() const {
  std::string text;
  if (!context_.run.shows_usage) return text;
  for (const std::string& sentence : summarize_usage(job(), context_.topology_of))
    text += message_line(prefix(), sentence);
  return text;
}

void JobNotices::handle_event(const v1::JobEvent& event) {
  if (event.has_waiting()) {
    queue_timer_->start_unless_running(kQueueNoticeDelay);
  } else if (event.has_warning()) {
    if (tells_of_trouble()) say(event.warning());
  } else if (event.has_planned()) {
    progress_timer_->repeat(kProgressGap);
    if (!std::exchange(told_.of_plan, true)) tell_of_plan();
  } else if (event.has_progress()) {
    if (context_.run.report_bindings) show_new_bindings();
    if (event.progress().has_starvation())
      tell_of_starvation(event.progress().node(), event.progress().starvation());
    if (!event.progress().killed_leftovers().empty())
      tell_of_leftovers(event.progress().node(), event.progress().killed_leftovers());
  } else if (event.has_stacks()) {
    display_.write_text(describe_recorded_stacks(job(), prefix()));
  }
}

void JobNotices::handle_contact(const std::string& outage) {
  if (std::exchange(told_.of_outage, !outage.empty()) == outage.empty() && tells_of_trouble())
    display_.say(outage.empty() ? "the cluster is back" : outage + "; still trying");
}

void JobNotices::tell_of_queue() {
  if (job().planned() || attached_.is_over() || !tells_of_trouble()) return;
  if (is_wait_expected_()) {
    queue_timer_->start(kQueueNoticeDelay);
    return;
  }
  const std::string reason = job().summary().waiting_for();
  if (std::exchange(told_.of_queue, reason) == reason) return;
  const bool is_task = job().spec().has_task();
  display_.say(fmt::format("{} {} is waiting: {}", is_task ? "task" : "job",
                           is_task ? job().spec().task().index() : job().id().value, reason));
}

void JobNotices::tell_of_plan() {
  if (tells_of_all()) {
    for (const std::string& notice : job().plan().notices()) display_.say(notice);
  }
  if (!context_.run.display_map) return;
  write_map(job(), context_.topology_of,
            [this](std::string_view text) { display_.write_text(std::string(text)); });
}

void JobNotices::tell_of_starvation(uint32_t node, const v1::Starvation& starvation) {
  const Rank rank(starvation.rank());
  if (rank.value >= job().size()) return;
  const v1::NodePlan& node_plan = job().plan().nodes(static_cast<int>(node));
  const bool is_widened = !starvation.widened_cpus().empty();
  if (!std::exchange(told_.of_starvation, true) && tells_of_all()) {
    const std::string finding =
        fmt::format("rank {} on {} keeps {} threads busy on {}", rank.value, node_plan.host(),
                    starvation.threads(), counted(starvation.cpus(), "CPU"));
    say(is_widened ? fmt::format("{}, so the ranks there get free cores too; it now has CPUs {}",
                                 finding, job().status(rank).binding().cpus())
                   : fmt::format("{}; --cpus-per-rank {} would give each of them a core", finding,
                                 starvation.threads()));
  }
  if (!is_widened || !context_.run.report_bindings) return;
  std::string text;
  for (const uint32_t widened : node_plan.ranks()) show_binding(Rank(widened), text);
  display_.write_text(std::move(text));
}

void JobNotices::tell_of_leftovers(uint32_t node, const std::string& names) {
  if (!tells_of_all() || ++told_.hosts_with_leftovers > kMostLeftoverNotices + 1) return;
  if (told_.hosts_with_leftovers > kMostLeftoverNotices) {
    display_.say("more such processes were killed, which are not named");
    return;
  }
  const bool has_advice =
      told_.hosts_with_leftovers == 1 && !context_.run.spec.ending().keep_daemons();
  say(fmt::format("killed what the ranks had left running on {}: {}{}",
                  job().plan().nodes(static_cast<int>(node)).host(), names,
                  has_advice ? "; --keep-daemons spares a daemon" : ""));
}

void JobNotices::show_binding(Rank rank, std::string& text) const {
  if (!job().has_started(rank)) return;
  if (job().spec().has_task()) text += fmt::format("task {}: ", job().spec().task().index());
  text += describe_binding(job(), rank, context_.topology_of);
}

// Shows the bindings in rank order, up to the first rank whose start or end has not been reported.
void JobNotices::show_new_bindings() {
  std::string text;
  for (Rank rank(ranks_shown_); rank.value < job().size(); ranks_shown_ = ++rank.value) {
    if (!job().has_started(rank) && !job().has_ended(rank)) break;
    show_binding(rank, text);
  }
  if (!text.empty()) display_.write_text(std::move(text));
}

void JobNotices::check_progress() {
  if (attached_.is_over() || !attached_.is_attached() || is_wait_expected_() || !tells_of_trouble())
    return;
  const int64_t now_ns = context_.clock.now_ns();
  const std::string wait = job().state() == v1::JOB_STATE_RUNNING ? describe_wait(job()) : "";
  if (std::exchange(wait_, wait) != wait) wait_since_ns_ = now_ns;
  if (wait.empty() || now_ns - wait_since_ns_ <= (is_starting(job()) ? kSlowStart : kSlowFence))
    return;
  if (!job().spec().has_task() || ++told_.slow_starts <= kMostSlowTasksNamed) say(wait);
  wait_since_ns_ = kNever;
}

}  // namespace rankd
