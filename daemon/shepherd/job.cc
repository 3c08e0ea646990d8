#include "daemon/shepherd/job.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <csignal>
#include <ranges>

#include "daemon/shepherd/last_words.h"
#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/preparation.h"
#include "lib/model/job/tree.h"
#include "lib/model/topology/full_machine.h"
#include "lib/net/channel/launcher_protocol.h"
#include "lib/shepherd/ranks/leftovers.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// Phases are reported only once they have lasted, so a healthy start-up reports none.
constexpr milliseconds kPhaseDelay(1000);
// What a process that a rank has left behind gets to write the last output, unless it is a filter.
constexpr milliseconds kLeftoverWait(250);
constexpr size_t kMostLeftoversNamed = 3;
constexpr milliseconds kLastWordsWait(5000);

// The PMIx server makes these, and names them to the ranks.
std::vector<std::string> session_folders(const wire::Launch& launch) {
  std::vector<std::string> folders;
  folders.reserve(launch.node_plan().ranks_size());
  for (const uint32_t rank : launch.node_plan().ranks())
    folders.push_back(fmt::format("{}/session/{}", launch.scratch(), rank));
  return folders;
}

}  // namespace

ShepherdJob::ShepherdJob(Parts parts, wire::Launch launch)
    : parts_(std::move(parts)),
      map_(std::move(launch)),
      launcher_(launcher_window(map_.hosts.size()),
                std::bind_front(&ShepherdJob::send_to_launcher, this)),
      launcher_timer_(parts_.loop, [this] { tick_launcher(); }),
      wireup_(map_, wireup_host()),
      wireup_timer_(parts_.loop, [this] { wireup_.tick(); }),
      ranks_(parts_.loop, map_, wireup_.phases(), parts_.cgroup,
             {.on_progress = [this] { advance_soon(); },
              .on_start =
                  [this](pid_t pid) {
                    if (inspector_.watches_crashes()) inspector_.watch(pid);
                    if (map_.launch.spec().streams().has_pty()) orphans_.add_session(pid);
                  },
              .on_exit =
                  [this](uint32_t local) {
                    pmi_.close(map_.rank(local));
                    wireup_.rank_ended(map_.rank(local));
                    input_.close(local);
                  }}),
      phase_timer_(parts_.loop,
                   [this] {
                     wire::Report report;
                     *report.mutable_progress() = wireup_.phases().describe();
                     parts_.link.report_latest(std::move(report));
                   }),
      output_(parts_.loop, make_sink(),
              {.on_failure = [this](const Error& error) { fail_job(error); },
               .on_close = [this] { advance_soon(); }}),
      input_(parts_.loop, [this](size_t bytes) { launcher_.consume(bytes); }),
      pmi_(parts_.loop, wireup_),
      inspector_(parts_.loop, map_, ranks_, output_,
                 {.transmit = [this](const PacketView& packet) { parts_.link.send(packet); },
                  .send = std::bind_front(&ShepherdJob::send_to_controller, this),
                  .beside_rank = std::bind_front(&RankStarter::beside_rank, &starter_)}),
      preparation_(parts_.loop, wireup_, ports_,
                   {.transmit = [this](const PacketView& packet) { parts_.link.send(packet); },
                    .on_done = std::bind_front(&ShepherdJob::start, this)}),
      starter_({.map = map_,
                .ranks = ranks_,
                .output = output_,
                .input = input_,
                .wireup = wireup_,
                .pmi = pmi_,
                .pmix = parts_.pmix,
                .ports = ports_,
                .orphans = orphans_,
                .inherited = parts_.inherited,
                .standalone = parts_.standalone,
                .watches_crashes = inspector_.watches_crashes(),
                .on_batch = [this] { report_progress(); },
                .on_failure = [this](const Error& error) { fail_job(error); }}),
      scratch_folder_(parts_.loop, scratch(), std::move(parts_.scratch_lock),
                      session_folders(map_.launch),
                      [this](const Error& error) { fail_job(error); }),
      grace_timer_(parts_.loop,
                   [this] {
                     ranks_.stop(SIGKILL);
                     leftovers_overdue_ = is_grace_over_ = true;
                     advance_soon();
                   }),
      leftover_timer_(parts_.loop,
                      [this] {
                        leftovers_overdue_ = true;
                        advance_soon();
                      }),
      filter_timer_(parts_.loop, [this] {
        is_grace_over_ = true;
        advance_soon();
      }) {}

WireupEngine::Host ShepherdJob::wireup_host() {
  return {.clock = monotonic_ns,
          .set_timer =
              [this](int64_t delay_ns) {
                wireup_timer_.start(
                    std::chrono::ceil<milliseconds>(std::chrono::nanoseconds(delay_ns)));
              },
          .transmit = [this](const PacketView& packet) { parts_.link.send(packet); },
          .send = std::bind_front(&ShepherdJob::send_to_controller, this),
          .on_first_connection =
              [this] {
                wireup_is_unreported_ = true;
                advance_soon();
              },
          .on_phase_change = [this] { phase_timer_.start_unless_running(kPhaseDelay); },
          .on_abort =
              [this](Rank rank, int code, std::string_view message, int64_t time_ns) {
                ranks_.aborted(*map_.local_rank(rank), code, message, time_ns);
              },
          .write_output =
              [this](Rank rank, v1::Stream stream, std::string_view text) {
                output_.add_lines(map_.output_rank(rank), stream, text);
              },
          .signal_rank = [this](Rank rank,
                                int signal) { ranks_.signal_one(*map_.local_rank(rank), signal); },
          .fail_job = [this](const Error& error) { fail_job(error); },
          .write_topology = [this] { return write_topology(); }};
}

Result<std::string> ShepherdJob::write_topology() const {
  std::string path = scratch() + "/topology.xml";
  RANKD_TRY(replace_file(path, RANKD_TRY(full_machine_xml(RANKD_TRY(parts_.find_machine())))));
  return path;
}

std::unique_ptr<OutputSink> ShepherdJob::make_sink() {
  const v1::JobSpec& spec = map_.launch.spec();
  const std::string& selection = spec.streams().shown_ranks();
  std::unique_ptr<OutputSink> files;
  if (!spec.streams().output_directory().empty()) {
    const OldOutput first = spec.has_task() ? OldOutput::kSetAside : OldOutput::kReplace;
    files = make_directory_sink(spec.attempt() > 0 ? OldOutput::kAppend : first);
    if (selection.empty()) return files;
  }
  std::unique_ptr<OutputSink> shown =
      spec.detached() ? make_spool_sink(std::move(parts_.spool), map_.launch.spool_limit_bytes())
                      : make_launcher_sink(launcher_);
  if (selection.empty()) return shown;
  // "all" is no id list, and takes in spawned ranks too.
  RankSet ranks = RankSet::parse(selection).value_or(*RankSet::parse("0-4294967294"));
  return make_selecting_sink(std::move(ranks), std::move(shown), std::move(files));
}

void ShepherdJob::launch(const Result<>& ready) {
  if (!parts_.link.report({})) {
    start(fail_errno("cannot write the job's journal"));
  } else if (!ready) {
    start(ready);
  } else {
    preparation_.begin(parts_.standalone);
  }
}

// A job that is stopped while it is being prepared starts no rank.
void ShepherdJob::start(Result<> prepared) {
  if (!std::exchange(is_preparing_, false)) return;
  if (preparation_.files().is_in_place())
    map_.launch.set_preload_folder(map_.launch.spec().directory());
  if (prepared && !stop_signal_ && only_holds_files(map_.launch.spec())) {
    hold_files();
    return;
  }
  uint32_t next = 0;
  preparation_.end_check();
  if (const std::optional<Error>& failure = preparation_.check_failure()) {
    for (; next < map_.local_size(); ++next) ranks_.skip_for_check(next, *failure);
  } else if (prepared && !stop_signal_) {
    prepared = scratch_folder_.make();
    if (prepared) prepared = starter_.start(preparation_.coordinator(), next);
  }
  ranks_.finish_starts();
  if (!prepared) fail_job(prepared.error());
  for (; next < map_.local_size(); ++next) ranks_.skip(next, v1::OUTCOME_STOPPED, {});
  inspector_.begin();
  starvation_watch_.emplace(parts_.loop, map_, ranks_, [this](v1::Starvation finding) {
    wire::Report report;
    *report.mutable_progress()->mutable_starvation() = std::move(finding);
    parts_.link.report(std::move(report));
  });
  parts_.broadcasts.forget();
  deliver_signals();
}

// The ranks have no processes. They are reported as started, with the shepherd's own pid, so that
// rankrun knows that this host has the files.
void ShepherdJob::hold_files() {
  is_holding_files_ = true;
  wire::Report report;
  for (const uint32_t rank : map_.launch.node_plan().ranks()) {
    v1::RankStart& start = *report.mutable_progress()->add_started();
    start.set_rank(rank);
    start.set_pid(getpid());
    start.set_time_ns(monotonic_ns());
  }
  parts_.link.report(std::move(report));
}

void ShepherdJob::stop_holding_files() {
  if (!std::exchange(is_holding_files_, false)) return;
  for (uint32_t local = 0; local < map_.local_size(); ++local)
    ranks_.skip(local, v1::OUTCOME_STOPPED, {});
}

void ShepherdJob::send_to_controller(const wire::RankRequest& request) {
  if (!parts_.link.send(request)) parts_.loop.post([this] { controller_lost(); });
}

void ShepherdJob::controller_lost() {
  wireup_.controller_lost();
  inspector_.controller_lost();
}

void ShepherdJob::send_to_launcher(wire::Segment segment, std::string_view payload) {
  PacketView packet(Endpoint::launcher(), std::move(segment), payload);
  parts_.link.send(packet);
  launcher_timer_.start_unless_running(milliseconds(Channel::kTickMs));
}

void ShepherdJob::tick_launcher() {
  launcher_.tick();
  if (!launcher_.settled()) launcher_timer_.start(milliseconds(Channel::kTickMs));
}

void ShepherdJob::handle_packet(const PacketView& packet) {
  if (packet.segment().preload() || packet.segment().results()) {
    preparation_.files().handle_packet(packet);
    if (swept_) advance_soon();
    return;
  }
  if (!packet.from().is_launcher()) {
    if (!inspector_.handle_packet(packet)) wireup_.handle_packet(packet);
    return;
  }
  // No rank could take input yet. The launcher sends it again.
  if (is_preparing_) return;
  if (launcher_.receive(packet.segment(), packet.payload())) {
    input_.handle_message(std::string(packet.payload()));
  }
  output_.resume();
  if (swept_) advance_soon();
}

void ShepherdJob::handle_order(const wire::Order& order) {
  if (signals_.add(order)) {
    if (!is_preparing_) deliver_signals();
    return;
  }
  if (order.has_stop()) stop(order.stop());
  wireup_.handle_order(order);
  inspector_.handle_order(order);
  has_succeeded_ |= order.succeeded();
  released_ |= order.has_stop() || order.finish();
  advance_soon();
}

void ShepherdJob::deliver_signals() {
  for (const wire::SentSignal& sent : signals_.drain()) {
    const int signal = static_cast<int>(sent.signal());
    if (parts_.broadcasts.consume(signal, sent.time_ns())) {
      ranks_.confirm_broadcast();
    } else {
      ranks_.signal(signal);
    }
    wire::Order order;
    order.set_signal(signal);
    wireup_.handle_order(order);
    inspector_.handle_order(order);
  }
}

void ShepherdJob::stop(const wire::Stop& order) {
  if (order.discard_output()) {
    output_.discard();
    preparation_.files().discard();
  }
  if (order.grace_ms() == 0) {
    grace_timer_.start({});
  } else if (!stop_signal_) {
    grace_timer_.start(milliseconds(order.grace_ms()));
  }
  if (stop_signal_) return;
  stop_signal_ = static_cast<int>(order.signal());
  ranks_.stop(parts_.broadcasts.consume(*stop_signal_) ? 0 : *stop_signal_);
  stop_holding_files();
  start({});
}

void ShepherdJob::fail_job(const Error& error) {
  wire::Report report;
  report.set_failure(to_valid_utf8(error.message));
  parts_.link.report(std::move(report));
  advance_soon();
}

void ShepherdJob::report_progress() {
  wire::Report report;
  *report.mutable_progress() = ranks_.drain_progress();
  inspector_.drop_handled_crashes(*report.mutable_progress());
  report.mutable_progress()->set_wireup_began(std::exchange(wireup_is_unreported_, false));
  if (report.progress().ByteSizeLong() > 0) parts_.link.report(std::move(report));
}

// What happens in one turn of the loop makes one report.
void ShepherdJob::advance_soon() {
  if (std::exchange(advance_posted_, true)) return;
  parts_.loop.post([this] {
    advance_posted_ = false;
    advance();
  });
}

bool ShepherdJob::waits_for_leftovers() {
  if (leftovers_overdue_) return false;
  // A wrapper dies of SIGTERM at once, and the program under it is still owed its grace period.
  if (stop_signal_ == SIGTERM && ranks_.any_group_alive()) return true;
  leftover_timer_.start_unless_running(kLeftoverWait);
  // The child of `setsid program &` may not have got as far as its own session.
  if (may_keep_daemons() && !orphans_.are_all_daemons()) return true;
  return output_.any_open() || inspector_.runs_commands();
}

// A daemon cannot outlive a job that has a cgroup.
bool ShepherdJob::may_keep_daemons() const {
  return map_.launch.keeps_daemons() && parts_.cgroup.empty() && !stop_signal_ &&
         (!released_ || has_succeeded_);
}

bool ShepherdJob::kill_leftovers(const std::function<bool(pid_t)>& spared) {
  return kill_children([&](pid_t pid) {
    if (spared(pid) || (may_keep_daemons() && orphans_.daemons().contains(pid))) return true;
    const bool is_news = !stop_signal_ && !orphans_.filters().contains(pid);
    if (is_news && !read_process_state(pid).value_or(ProcessState{.dying = true}).dying)
      killed_.try_emplace(pid, name_process(pid));
    return false;
  });
}

// Kills what the ranks have left, and returns whether any of it has yet to end or to be judged. The
// filters come last, since another leftover may keep their input open.
bool ShepherdJob::end_leftovers() {
  const std::map<pid_t, std::string>& filters = orphans_.filters();
  if (!filters.empty() && !is_grace_over_) {
    const milliseconds grace(grace_ms(map_.launch.spec().ending()));
    filter_timer_.start_unless_running(std::max(grace, kLeftoverWait));
    kill_leftovers([&](pid_t pid) { return filters.contains(pid); });
    return true;
  }
  if (!filters.empty() && output_loss_.empty()) {
    output_loss_ =
        fmt::format("its filter {} was still running after the grace period, and was killed",
                    filters.begin()->second);
  }
  if (kill_leftovers([](pid_t /*pid*/) { return false; })) return true;
  has_left_daemons_ = may_keep_daemons() && !orphans_.daemons().empty();
  return has_left_daemons_ && !released_;
}

void ShepherdJob::advance() {
  report_progress();
  const bool has_children = reap_children(
      [this](pid_t pid) { return ranks_.is_rank(pid) || preparation_.runs_check_as(pid); },
      std::bind_front(&Inspector::handle_status, &inspector_));
  inspector_.review();
  if (is_preparing_ || is_holding_files_ || !ranks_.all_ended()) return;
  if (!swept_) {
    // Each death brings us back here.
    if (has_children) orphans_.review();
    if ((has_children || inspector_.runs_commands()) && waits_for_leftovers()) return;
    inspector_.end_commands();
    if (has_children && end_leftovers()) return;
    swept_ = true;
    output_.finish();
    preparation_.files().send_results();
  }
  const bool is_needed =
      map_.hosts.size() > 1 && !released_ &&
      (wireup_.phases().any_connected() || needs_preparation(map_.launch.spec()));
  if (!output_reported_) {
    if (!output_.is_done() || !preparation_.files().is_done()) return;
    output_reported_ = true;
    report_output();
    send_last_words();
  }
  // A job whose output goes to files must end even where its nodes cannot reach rankrun's.
  const bool has_had_its_say =
      launcher_.delivered() || output_.is_discarding() || are_last_words_overdue_;
  if (has_had_its_say && !is_needed) parts_.on_finished();
}

void ShepherdJob::send_last_words() {
  if (!map_.launch.spec().streams().last_words() || output_.is_discarding()) return;
  for (const wire::OutputBatch& batch :
       collect_last_words(map_, ranks_, output_, stop_signal_.has_value())) {
    launcher_.send(batch.SerializeAsString());
    last_words_timer_.start(kLastWordsWait);
  }
}

// Without this report, the job's result says that this node's output is cut short.
void ShepherdJob::report_output() {
  wire::Report report;
  if (output_.has_dropped()) {
    report.set_output_dropped(true);
  } else if (!output_loss_.empty()) {
    report.set_output_loss(to_valid_utf8(output_loss_));
  } else {
    report.mutable_progress()->set_output_end(output_.sink().spool_bytes());
  }
  if (!killed_.empty()) {
    const auto named = killed_ | std::views::values | std::views::take(kMostLeftoversNamed);
    std::string names = fmt::to_string(fmt::join(named, ", "));
    if (killed_.size() > kMostLeftoversNamed)
      names += fmt::format(" and {} more", killed_.size() - kMostLeftoversNamed);
    report.mutable_progress()->set_killed_leftovers(to_valid_utf8(names));
  }
  parts_.link.report(std::move(report));
}

}  // namespace rankd
