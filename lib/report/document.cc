#include "lib/report/document.h"

#include <utility>

#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/base/sets/host_list.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/job_text.h"
#include "lib/report/last_words.h"
#include "lib/report/markup.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

void add_text(Markup& out, std::string_view name, std::string_view value) {
  if (!value.empty()) out.text(name, value);
}

void add_time(Markup& out, std::string_view name, int64_t time_ns) {
  if (time_ns != 0) out.text(name, utc_time(time_ns, 6));
}

// `how` is a RankEnd or a HistogramRow.
void add_outcome(Markup& out, const auto& how) {
  out.text("outcome", outcome_word(how.outcome()));
  if (how.has_code()) out.number("code", how.code());
  if (how.signal() != 0) {
    out.number("signal", how.signal());
    out.text("signal_name", signal_name(static_cast<int>(how.signal())));
  }
}

void add_end(Markup& out, const v1::RankEnd& end) {
  add_outcome(out, end);
  add_time(out, "end_time", end.time_ns());
  if (end.peak_memory_bytes() != 0) {
    out.number("peak_memory_bytes",
               static_cast<int64_t>(std::min<uint64_t>(end.peak_memory_bytes(), INT64_MAX)));
  }
  if (end.has_cpu_ns()) out.decimal("cpu_seconds", static_cast<double>(end.cpu_ns()) / 1e9);
  if (end.busy_threads() != 0) out.number("busy_threads", end.busy_threads());
  if (end.warned_by() != 0) out.text("warned_by", signal_name(static_cast<int>(end.warned_by())));
  if (end.failed_check()) out.flag("failed_check", true);
  if (end.out_of_memory()) out.flag("out_of_memory", true);
  add_text(out, "detail", end.detail());
  if (end.outcome() == v1::OUTCOME_STOPPED) {
    out.text("phase", enum_word(v1::Phase_Name(end.phase()), "PHASE_"));
    add_text(out, "activity", end.activity());
  }
}

}  // namespace

void add_stack_fields(Markup& out, const v1::Stack& stack) {
  add_text(out, "ranks", stack.ranks());
  add_text(out, "hosts", stack.hosts());
  add_text(out, "thread", stack.thread());
  out.begin_list("frames");
  for (const v1::Frame& frame : stack.frames()) {
    out.begin_object("frame");
    add_text(out, "function", frame.function());
    add_text(out, "file", frame.file());
    if (frame.line() != 0) out.number("line", frame.line());
    add_text(out, "module", frame.module());
    if (frame.offset() != 0) out.text("offset", fmt::format("{:#x}", frame.offset()));
    out.end();
  }
  out.end();
}

namespace {

void add_stack(Markup& out, std::string_view name, const v1::Stack& stack) {
  out.begin_object(name);
  add_stack_fields(out, stack);
  out.end();
}

void add_rank(Markup& out, std::string_view name, const v1::RankStatus& rank,
              const RankArguments& arguments, const JobRecord::LastWords* words = nullptr) {
  const v1::Binding& binding = rank.binding();
  out.begin_object(name);
  out.number("rank", rank.rank());
  out.number("app", rank.app());
  if (rank.spawned_job() != 0) out.text("job", std::to_string(rank.spawned_job()));
  out.text("host", rank.host());
  out.text("cpus", binding.cpus());
  out.flag("bound", binding.bound());
  add_text(out, "mems", binding.mems());
  if (binding.mem_policy() != v1::MEMORY_POLICY_NONE) {
    out.text("mem_policy", policy_word(binding.mem_policy()));
  }
  add_text(out, "gpus", binding.gpus());
  add_text(out, "nics", binding.nics());
  if (rank.has_start()) out.number("pid", rank.start().pid());
  if (rank.start().port() != 0) out.number("port", rank.start().port());
  add_time(out, "start_time", rank.start().time_ns());
  if (rank.has_end()) add_end(out, rank.end());
  if (words != nullptr) {
    add_text(out, "stderr_tail", escape_lines(words->stderr_tail));
    add_text(out, "exception", escape_lines(words->exception));
  }
  out.argv(arguments.of(rank));
  if (rank.end().has_crash()) add_stack(out, "crash", rank.end().crash());
  out.end();
}

void add_submission(Markup& out, const JobRecord& job) {
  const v1::JobSummary summary = job.summary();
  out.text("job", std::to_string(summary.job()));
  out.text("state", state_word(summary.state()));
  add_text(out, "name", summary.name());
  add_text(out, "user", summary.user());
  add_text(out, "waiting_for", summary.waiting_for());
  add_time(out, "submit_time", summary.submitted_ns());
  add_time(out, "start_time", summary.started_ns());
  add_time(out, "end_time", summary.ended_ns());
  out.text("exit_policy",
           enum_word(v1::ExitPolicy_Name(job.spec().ending().exit_policy()), "EXIT_POLICY_"));
}

void add_ranks(Markup& out, const JobRecord& job) {
  const RankArguments arguments(job);
  out.begin_list("ranks");
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    add_rank(out, "rank", job.status(rank), arguments);
  }
  out.end();
}

void add_spawned(Markup& out, const JobRecord& job) {
  out.begin_list("spawned");
  for (const JobRecord& child : job.spawned()) {
    out.begin_object("spawn");
    out.text("job", std::to_string(child.id().value));
    out.number("exit_code", child.result()->exit_code());
    add_ranks(out, child);
    out.end();
  }
  out.end();
}

void add_lost_output(Markup& out, const v1::JobResult& result) {
  out.begin_list("lost_output");
  for (const v1::OutputLoss& loss : result.lost_output()) {
    out.begin_object("loss");
    if (loss.spawned_job() != 0) out.text("job", std::to_string(loss.spawned_job()));
    out.text("ranks", loss.ranks());
    add_text(out, "hosts", loss.hosts());
    out.text("reason", loss.reason());
    out.end();
  }
  out.end();
}

void add_cause(Markup& out, const JobRecord& job, const v1::JobResult& result) {
  if (result.has_cause()) {
    add_rank(out, "cause", result.cause(), RankArguments(job.job_of(result.cause())),
             job.last_words_of(result.cause()));
  } else {
    out.null("cause");
  }
}

void add_result(Markup& out, const JobRecord& job, const v1::JobResult& result) {
  out.number("exit_code", result.exit_code());
  if (job.event_count() == 0 && result.stop_reason() != v1::STOP_REASON_CANCELLED) {
    out.text("stop_reason", "refused");
  } else if (result.stop_reason() != v1::STOP_REASON_NONE) {
    out.text("stop_reason", enum_word(v1::StopReason_Name(result.stop_reason()), "STOP_REASON_"));
  }
  if (result.unknown_end()) out.flag("unknown_end", true);
  add_text(out, "message", result.message());
  add_text(out, "decision", result.retry_decision());
  if (result.next_job() != 0) out.text("next_job", std::to_string(result.next_job()));
  add_cause(out, job, result);
  out.begin_list("histogram");
  for (const v1::HistogramRow& row : result.histogram()) {
    out.begin_object("row");
    add_outcome(out, row);
    out.text("ranks", row.ranks());
    out.end();
  }
  out.end();
  if (!result.lost_output().empty()) add_lost_output(out, result);
}

void add_attempt(Markup& out, size_t number, const JobRecord& job, const v1::JobResult& result) {
  out.begin_object("attempt");
  out.number("attempt", static_cast<int64_t>(number));
  if (job.event_count() > 0) out.text("job", std::to_string(job.id().value));
  add_text(out, "hosts", job.summary().hosts());
  out.number("exit_code", result.exit_code());
  if (result.stop_reason() != v1::STOP_REASON_NONE)
    out.text("stop_reason", enum_word(v1::StopReason_Name(result.stop_reason()), "STOP_REASON_"));
  add_text(out, "message", describe_result(job, result));
  add_text(out, "decision", result.retry_decision());
  add_text(out, "spares",
           compress_host_list(std::vector(job.plan().spares().begin(), job.plan().spares().end())));
  add_cause(out, job, result);
  out.end();
}

void add_attempts(Markup& out, const JobRecord& job, const v1::JobResult& result) {
  const std::vector<JobRecord>& earlier = job.earlier_attempts();
  if (earlier.empty() && (!job.spec().has_attempt() || job.spec().attempt() > 0)) return;
  out.begin_list("attempts");
  size_t number = earlier.empty() ? 0 : earlier.front().spec().attempt();
  for (const JobRecord& failed : earlier) add_attempt(out, number++, failed, *failed.result());
  add_attempt(out, number, job, result);
  out.end();
}

void add_job(Markup& out, const JobRecord& job, const std::optional<v1::JobResult>& result) {
  if (job.event_count() > 0) {
    add_submission(out, job);
  } else {
    out.null("job");
    out.text("state", result ? "refused" : "dry-run");
  }
  if (result) add_result(out, job, *result);
  if (!job.plan().notices().empty()) {
    out.begin_list("notices");
    for (const std::string& notice : job.plan().notices()) {
      out.begin_object("notice");
      out.text("message", notice);
      out.end();
    }
    out.end();
  }
  add_ranks(out, job);
  if (!job.spawned().empty()) add_spawned(out, job);
  if (job.stacks()) add_stacks(out, *job.stacks());
  if (result) add_attempts(out, job, *result);
}

}  // namespace

void add_stacks(Markup& out, const v1::Stacks& stacks) {
  out.begin_list("stacks");
  for (const v1::Stack& stack : stacks.stacks()) add_stack(out, "stack", stack);
  out.end();
  add_unsampled(out, stacks.unsampled());
}

void add_unsampled_fields(Markup& out, const v1::Unsampled& left) {
  out.text("ranks", left.ranks());
  add_text(out, "hosts", left.hosts());
  out.text("reason", left.reason());
}

void add_unsampled(Markup& out, const google::protobuf::RepeatedPtrField<v1::Unsampled>& list) {
  out.begin_list("unsampled");
  for (const v1::Unsampled& left : list) {
    out.begin_object("group");
    add_unsampled_fields(out, left);
    out.end();
  }
  out.end();
}

DocumentWriter::DocumentWriter(DocumentFormat format, TextSink sink)
    : markup_(format == DocumentFormat::kJson ? Markup::json(std::move(sink))
                                              : Markup::xml(std::move(sink))) {}

DocumentWriter::~DocumentWriter() = default;

void DocumentWriter::write(const v1::Output& chunk, std::optional<uint32_t> task) {
  Markup& out = *markup_;
  if (!std::exchange(in_output_, true)) out.begin_list("output");
  out.begin_object("chunk");
  if (task) out.number("task", *task);
  out.number("rank", chunk.rank());
  out.text("stream", chunk.stream() == v1::STREAM_STDOUT ? "stdout" : "stderr");
  add_time(out, "time", chunk.time_ns());
  out.content(chunk.data());
  out.end();
  out.flush();
}

void DocumentWriter::finish(const JobRecord& job, std::string_view failure) {
  finish(job, result_with_failure(job, failure));
}

void DocumentWriter::finish(const JobRecord& job, const std::optional<v1::JobResult>& result) {
  finish_with([&](Markup& out) { add_job(out, job, result); });
}

void DocumentWriter::finish_with(const std::function<void(Markup&)>& describe) {
  Markup& out = *markup_;
  if (in_output_) out.end();
  describe(out);
  out.end();
  out.flush();
}

std::optional<v1::JobResult> result_with_failure(const JobRecord& job, std::string_view failure) {
  if (failure.empty()) return job.result();
  v1::JobResult result = job.result().value_or(v1::JobResult());
  result.set_exit_code(kExitRuntime);
  result.set_stop_reason(v1::STOP_REASON_RUNTIME_ERROR);
  result.set_message(std::string(failure));
  return result;
}

}  // namespace rankd
