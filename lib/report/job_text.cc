#include "lib/report/job_text.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/rank_table.h"
#include "lib/report/stack_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// How much of a histogram is shown.
struct Extent {
  int rows = 0;
  size_t ranges = 0;
};
constexpr Extent kShortHistogram{.rows = 8, .ranges = 8};
constexpr Extent kLongHistogram{.rows = 64, .ranges = 32};

RankSet ranks_that(const JobRecord& job, const auto& qualifies) {
  RankSet ranks;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (qualifies(rank)) ranks.insert(rank);
  }
  return ranks;
}

RankSet ranks_with(const JobRecord& job, v1::Outcome outcome) {
  return ranks_that(job, [&](Rank rank) { return job.outcome(rank) == outcome; });
}

// A plain exit is only its code.
std::string short_outcome(const v1::RankEnd& end) {
  return end.outcome() == v1::OUTCOME_EXITED ? std::to_string(end.code()) : name_outcome(end);
}

std::string what_happened(const v1::RankEnd& end) {
  switch (end.outcome()) {
    case v1::OUTCOME_SIGNALED:
      return end.out_of_memory() ? "ran out of memory and was killed"
                                 : "was killed by " + signal_name(static_cast<int>(end.signal()));
    case v1::OUTCOME_ABORTED:
      return fmt::format("called MPI_Abort with code {}", end.code());
    case v1::OUTCOME_UNFINALIZED:
      return fmt::format("exited with code {} without calling MPI_Finalize", end.code());
    case v1::OUTCOME_MISSED_WIREUP:
      return fmt::format("exited with code {} without joining the other ranks in MPI_Init",
                         end.code());
    case v1::OUTCOME_LOST:
      return "was lost";
    default:
      return fmt::format("exited with code {}", end.code());
  }
}

std::string describe_end(const v1::RankStatus& rank) {
  const v1::RankEnd& end = rank.end();
  std::string sentence = name_process(rank) + " " + what_happened(end);
  if (rank.has_start() && end.time_ns() >= rank.start().time_ns()) {
    const auto elapsed = static_cast<double>(end.time_ns() - rank.start().time_ns());
    sentence += fmt::format(" after {:.1f} s", elapsed / 1e9);
  }
  return end.detail().empty() ? sentence : sentence + ": " + end.detail();
}

// Describes a failed start. Ranks that cannot start mostly have the same reason, which is then
// given once.
std::string describe_failed_start(const JobRecord& job, const v1::RankStatus& cause) {
  const std::string& detail = cause.end().detail();
  const RankSet alike = ranks_that(job, [&](Rank rank) {
    return job.outcome(rank) == v1::OUTCOME_NOT_STARTED && job.end(rank).detail() == detail;
  });
  std::string sentence = name_ranks_and_hosts(job, alike) + " could not start";
  const std::vector<std::string> argv = RankArguments(job).of(cause);
  if (!argv.empty() && !detail.contains(argv[0]) && !cause.end().failed_check())
    sentence += " " + quote_words({argv[0]});
  return detail.empty() ? sentence : sentence + ": " + detail;
}

std::string describe_stop(const JobRecord& job, const v1::JobResult& result) {
  if (!result.message().empty()) return result.message();
  switch (result.stop_reason()) {
    case v1::STOP_REASON_TIMEOUT:
      return fmt::format("the job reached its time limit of {} s",
                         static_cast<double>(job.spec().ending().timeout_ms()) / 1e3);
    case v1::STOP_REASON_CANCELLED:
      return "the job was cancelled";
    case v1::STOP_REASON_ABANDONED:
      return "the job's launcher went away";
    default:
      return "the runtime could not go on with the job";
  }
}

// The rank whose code the exit policy chose.
std::optional<Rank> deciding_rank(const JobRecord& job, int exit_code) {
  const RankSet ranks = ranks_that(
      job, [&](Rank rank) { return code_of_rank(job.end(rank), job.outcome(rank)) == exit_code; });
  if (exit_code == 0 || ranks.empty()) return std::nullopt;
  const bool highest = job.spec().ending().exit_policy() == v1::EXIT_POLICY_HIGHEST_RANK;
  return highest ? ranks.back() : ranks.front();
}

// The aborts that are not the job's cause, or "".
std::string describe_other_aborts(const JobRecord& job, const v1::JobResult& result) {
  RankSet aborted = ranks_with(job, v1::OUTCOME_ABORTED);
  if (result.has_cause() && result.cause().spawned_job() == 0) {
    RankSet cause;
    cause.insert(Rank(result.cause().rank()));
    aborted -= cause;
  }
  if (aborted.empty()) return "";
  if (aborted.size() == 1) return describe_end(job.status(aborted.front()));
  return name_ranks_and_hosts(job, aborted) + " also called MPI_Abort";
}

std::string describe_output_loss(const v1::OutputLoss& loss) {
  constexpr size_t kLongestHostList = 80;
  const Result<RankSet> ranks = RankSet::parse(loss.ranks());
  std::string whose = ranks ? name_ranks(*ranks) : "ranks " + loss.ranks();
  if (loss.spawned_job() != 0) whose += fmt::format(" of spawned job {}", loss.spawned_job());
  if (!loss.hosts().empty() && loss.hosts().size() <= kLongestHostList) {
    whose += " on " + loss.hosts();
  }
  return fmt::format("the output of {} is cut short: {}", whose, loss.reason());
}

std::string_view describe_phase(const JobRecord& job, v1::Phase phase) {
  switch (phase) {
    case v1::PHASE_UNCONNECTED:
      return job.wireup_began() ? "before MPI_Init" : "not using MPI";
    case v1::PHASE_IN_FENCE:
      return "waiting for other ranks in a fence";
    case v1::PHASE_FINALIZED:
      return "after MPI_Finalize";
    default:
      return "between MPI_Init and MPI_Finalize";
  }
}

void write_activities(const JobRecord& job, TextBuffer& out) {
  std::map<std::pair<v1::Phase, std::string_view>, RankSet> groups;
  for (const Rank rank : ranks_with(job, v1::OUTCOME_STOPPED)) {
    groups[{job.end(rank).phase(), job.end(rank).activity()}].insert(rank);
  }
  for (const auto& [doing, ranks] : groups) {
    const auto& [phase, activity] = doing;
    out << name_ranks_and_hosts(job, ranks) << ": " << printable(activity)
        << (activity.empty() ? "" : ", ") << describe_phase(job, phase) << "\n";
  }
}

void write_histogram(const v1::JobResult& result, Extent extent, TextBuffer& out) {
  const int shown = std::min(result.histogram_size(), extent.rows);
  for (int index = 0; index < shown; ++index) {
    const v1::HistogramRow& row = result.histogram(index);
    v1::RankEnd end;
    end.set_outcome(row.outcome());
    end.set_signal(row.signal());
    if (row.has_code()) end.set_code(row.code());
    const Result<RankSet> ranks = RankSet::parse(row.ranks());
    out << (ranks && ranks->size() == 1 ? "rank " : "ranks ")
        << (ranks ? short_list(*ranks, extent.ranges) : printable(row.ranks())) << ": "
        << short_outcome(end) << "\n";
  }
  if (shown < result.histogram_size()) {
    out << "and " << counted(result.histogram_size() - shown, "more outcome")
        << "; --exit-report all lists every rank\n";
  }
}

void write_every_status(const JobRecord& job, TextBuffer& out) {
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::RankStatus status = job.status(rank);
    out << fmt::format("rank {}: {} (on {}", rank.value, short_outcome(status.end()),
                       status.host());
    if (status.has_start()) out << fmt::format(", pid {}", status.start().pid());
    if (!status.end().detail().empty()) out << ": " << printable(status.end().detail());
    out << ")\n";
  }
}

// Whether the histogram says more than the sentence before it.
bool histogram_adds(const JobRecord& job, const v1::JobResult& result) {
  if (job.size() <= 1) return false;
  return std::ranges::any_of(result.histogram(), [](const v1::HistogramRow& row) {
    return row.outcome() != v1::OUTCOME_STOPPED && row.outcome() != v1::OUTCOME_NOT_STARTED;
  });
}

// The live ranks that their nodes last reported in `phase`.
RankSet ranks_in_phase(const JobRecord& job, v1::Phase phase) {
  return ranks_that(job, [&](Rank rank) {
    if (job.has_ended(rank)) return false;
    const std::vector<RankSet>& phases = job.node(job.place(rank).node).phases;
    return phases.empty() ? phase == v1::PHASE_UNCONNECTED : phases[phase].contains(rank);
  });
}

}  // namespace

std::string describe_result(const JobRecord& job, const v1::JobResult& result) {
  if (result.stop_reason() == v1::STOP_REASON_NONE) {
    const std::optional<Rank> rank = deciding_rank(job, result.exit_code());
    if (rank) return describe_end(job.status(*rank));
    for (const JobRecord& child : job.spawned()) {
      if (result.exit_code() == 0 || child.result()->exit_code() != result.exit_code()) continue;
      return fmt::format("spawned job {}: {}", child.id().value,
                         describe_result(child, *child.result()));
    }
    return "";
  }
  std::string sentence;
  if (!result.has_cause()) {
    sentence = describe_stop(job, result);
  } else if (result.cause().end().outcome() == v1::OUTCOME_NOT_STARTED) {
    sentence = describe_failed_start(job.job_of(result.cause()), result.cause());
  } else {
    sentence = describe_end(result.cause());
  }
  if (const uint64_t child = result.cause().spawned_job(); child != 0) {
    sentence = fmt::format("spawned job {}: {}", child, sentence);
  }
  const RankSet stopped = ranks_with(job, v1::OUTCOME_STOPPED);
  return stopped.empty() ? sentence : sentence + "; stopped " + name_ranks(stopped);
}

std::optional<ExitReport> parse_exit_report(std::string_view word) {
  if (word == "auto") return ExitReport::kAuto;
  if (word == "none") return ExitReport::kNone;
  if (word == "histogram") return ExitReport::kHistogram;
  if (word == "all") return ExitReport::kAll;
  return std::nullopt;
}

void write_output_losses(const v1::JobResult& result, std::string_view program,
                         const TextSink& sink) {
  constexpr int kMostShown = 8;
  for (const v1::OutputLoss& loss : result.lost_output() | std::views::take(kMostShown)) {
    sink(message_line(program, describe_output_loss(loss)));
  }
  if (const int more = result.lost_output_size() - kMostShown; more > 0) {
    sink(message_line(program, fmt::format("the report names {} whose output is cut short",
                                           counted(more, "more group") + " of ranks")));
  }
}

void write_exit_report(const JobRecord& job, ExitReport level, std::string_view program,
                       const TextSink& sink) {
  if (!job.result()) return;
  const v1::JobResult& result = *job.result();
  TextBuffer out(sink);
  const auto say = [&](const std::string& sentence) {
    if (!sentence.empty()) out << message_line(program, sentence);
  };
  out << describe_crashes(job, program);
  const std::string why = describe_result(job, result);
  if (level != ExitReport::kNone || result.cause().end().outcome() == v1::OUTCOME_ABORTED ||
      result.stop_reason() == v1::STOP_REASON_RUNTIME_ERROR) {
    say(why);
  }
  if (level != ExitReport::kNone && result.stop_reason() == v1::STOP_REASON_TIMEOUT) {
    write_activities(job, out);
  }
  say(describe_other_aborts(job, result));
  write_output_losses(result, program, [&](std::string_view lines) { out << lines; });

  if (level == ExitReport::kAll) {
    write_every_status(job, out);
  } else if (level == ExitReport::kHistogram) {
    write_histogram(result, kLongHistogram, out);
  } else if (level == ExitReport::kAuto && !why.empty() && histogram_adds(job, result)) {
    write_histogram(result, kShortHistogram, out);
  }
  out.flush();
}

std::string describe_ending(const JobRecord& job) {
  if (!job.result()) return {};
  const v1::JobResult& result = *job.result();
  std::string text;
  TextBuffer out([&](std::string_view piece) { text += piece; });
  if (const std::string why = describe_result(job, result); !why.empty()) {
    out << printable(why) << "\n";
    if (histogram_adds(job, result)) write_histogram(result, kShortHistogram, out);
  }
  write_output_losses(result, "rankd", [&](std::string_view lines) { out << lines; });
  out.flush();
  return text;
}

std::string describe_wait(const JobRecord& job) {
  if (job.state() != v1::JOB_STATE_RUNNING) return "";
  const RankSet unstarted =
      ranks_that(job, [&](Rank rank) { return !job.has_started(rank) && !job.has_ended(rank); });
  if (!unstarted.empty())
    return "waiting for " + name_ranks_and_hosts(job, unstarted) + " to start";

  // A node sees a fence only once all of its ranks have entered it. Until then those ranks count as
  // connected.
  const RankSet connected = ranks_in_phase(job, v1::PHASE_CONNECTED);
  const bool any_in_fence = !ranks_in_phase(job, v1::PHASE_IN_FENCE).empty();
  if (!any_in_fence && connected.empty()) return "";
  if (const RankSet late = ranks_in_phase(job, v1::PHASE_UNCONNECTED); !late.empty()) {
    return "waiting for " + name_ranks_and_hosts(job, late) + " to reach MPI_Init";
  }
  if (!any_in_fence || connected.empty()) return "";
  return "waiting for " + name_ranks_and_hosts(job, connected) + " to join the others in a fence";
}

void write_job_view(const JobRecord& job, const TextSink& sink) {
  const v1::JobSummary summary = job.summary();
  TextBuffer out(sink);
  const auto field = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) out << fmt::format("{:11}{}\n", label, printable(value));
  };
  const auto time = [](int64_t time_ns) { return time_ns != 0 ? utc_time(time_ns, 3) : ""; };
  field("Job:", std::to_string(summary.job()));
  field("Name:", summary.name());
  field("User:", summary.user());
  field("State:", state_word(summary.state()) + (summary.detached() ? " (detached)" : ""));
  field("Waiting:", job.planned() ? describe_wait(job) : summary.waiting_for());
  field("Directory:", job.spec().directory().empty() ? "" : quote_words({job.spec().directory()}));
  field("Submitted:", time(summary.submitted_ns()));
  field("Started:", time(summary.started_ns()));
  field("Ended:", summary.unknown_end() ? "unknown" : time(summary.ended_ns()));
  if (job.result()) {
    field("Exit code:", std::to_string(summary.exit_code()));
    field("Cause:", describe_result(job, *job.result()));
    field("Decision:", job.result()->retry_decision());
    if (const uint64_t next = job.result()->next_job(); next != 0)
      field("Next job:", std::to_string(next));
    for (const v1::OutputLoss& loss : job.result()->lost_output()) {
      field("Output:", describe_output_loss(loss));
    }
  }
  for (const std::string& notice : job.plan().notices()) field("Notice:", notice);
  if (job.planned()) {
    field("Size:", counted(job.size(), "rank") + " on " + summary.hosts());
    out << "\n";
    write_rank_table(job, out);
    const std::string stacks =
        describe_recorded_stacks(job, "rankd") + describe_crashes(job, "rankd");
    if (!stacks.empty()) out << "\n" << stacks;
  } else {
    for (const v1::App& app : job.spec().apps()) {
      field("Command:", quote_words({app.argv().begin(), app.argv().end()}));
    }
  }
  out.flush();
}

}  // namespace rankd
