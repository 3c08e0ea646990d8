#include "lib/session/attempt/job_attempt.h"

#include "lib/base/core/text.h"
#include "lib/base/os/surroundings.h"
#include "lib/net/channel/output_batch.h"
#include "lib/report/job_text.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {
namespace {

// Nothing for a batch of output, which is not worth parsing whole.
std::optional<wire::OutputBatch> parse_last_words(std::string_view batch) {
  wire::OutputBatch parsed;
  if (cut_at_first(batch, wire::OutputBatch::kOutputFieldNumber) ||
      !parsed.ParseFromString(std::string(batch)))
    return std::nullopt;
  return parsed;
}

}  // namespace

JobAttempt::Shared::Shared(AttemptDisplay& its_display, Notices notices)
    : display(its_display), results([&its_display, notices](const std::string& name) {
        if (notices == Notices::kAll)
          its_display.say("the files that the ranks have made are in " + name);
      }) {}

JobAttempt::JobAttempt(const RunContext& context, Shared& shared, StandardInput* input,
                       AttemptPlan plan, Callbacks callbacks)
    : context_(context),
      display_(shared.display),
      plan_(std::move(plan)),
      callbacks_(std::move(callbacks)),
      job_(context.clock, context.cluster.open_another(),
           {.on_event = std::bind_front(&JobAttempt::handle_event, this),
            .on_packet = std::bind_front(&JobAttempt::handle_packet, this),
            .on_left = std::bind_front(&JobAttempt::finish, this),
            .on_overdue = callbacks_.on_overdue,
            .on_signal_sent = std::bind_front(&LauncherSignals::note_forwarded, &context.signals),
            .is_writing = [this] { return unwritten_batches_ > 0; },
            .on_contact = std::bind_front(&JobNotices::handle_contact, &notices_)}),
      streams_(context.clock, job_.link(), input,
               {std::bind_front(&JobAttempt::handle_batch, this), callbacks_.on_input_end}),
      notices_(context, job_, shared.told, display_, callbacks_.is_wait_expected),
      preload_(context.loop, job_, context.run.preload_files),
      results_(job_, shared.results) {}

void JobAttempt::submit(v1::JobSpec spec) {
  if (plan_.follows_a_launch) {
    spec.mutable_placement()->set_skip_unavailable_hosts(true);
    job_.continue_run();
  }
  job_.submit(std::move(spec), context_.parent, context_.run.allocation);
}

void JobAttempt::handle_event(const v1::JobEvent& event) {
  notices_.handle_event(event);
  preload_.handle_event(event);
  if (event.has_planned()) {
    display_.open(record());
    streams_.open(record());
  }
  if (event.progress().done()) handle_node_done(event.progress());
  if (event.has_ended()) {
    finish(event.ended());
  } else {
    callbacks_.on_event(event);
  }
}

void JobAttempt::handle_node_done(const v1::JobEvent::NodeProgress& progress) {
  streams_.close_node(progress.node());
  if (progress.output_loss().empty()) return;
  RankSet ranks;
  for (const uint32_t rank : record().plan().nodes(static_cast<int>(progress.node())).ranks())
    ranks.insert(Rank(rank));
  display_.end_lines(record(), std::move(ranks));
}

// Output on stdout hides stderr's only where the two go to one place.
void JobAttempt::note_shown(const v1::Output& label, std::string_view data) {
  static const bool kShareAFile = output_streams_are_one_file();
  if (data.empty() || (label.stream() != v1::STREAM_STDERR && !kShareAFile)) return;
  if (shown_.rank != Rank(label.rank()) || label.stream() != v1::STREAM_STDERR)
    shown_ = {Rank(label.rank())};
  if (label.stream() == v1::STREAM_STDERR) shown_.bytes += data.size();
}

std::string JobAttempt::describe_last_words() const {
  const Invocation& run = context_.run;
  if (run.exit_report == ExitReport::kNone) return {};
  const bool is_stderr_shown =
      !run.reports.document && (run.files.stderr_pattern.empty() || run.files.also_forwarded);
  return rankd::describe_last_words(record(), is_stderr_shown ? shown_ : ShownLast(),
                                    notices_.prefix());
}

void JobAttempt::handle_batch(JobId job, std::string_view batch, Task on_written) {
  if (const std::optional<wire::OutputBatch> parsed = parse_last_words(batch)) {
    for (const wire::LastWords& words : parsed->last_words()) {
      job_.add_last_words(job, Rank(words.rank()),
                          {words.stderr_tail(), read_torch_exception(words.error_file())});
    }
    on_written();
    return;
  }
  for_each_output(batch, std::bind_front(&JobAttempt::note_shown, this));
  if (callbacks_.on_output) callbacks_.on_output(batch);
  ++unwritten_batches_;
  display_.write_output(record(), std::string(batch),
                        [this, done = std::move(on_written)]() mutable {
                          --unwritten_batches_;
                          done();
                        });
}

void JobAttempt::handle_packet(const PacketView& packet) {
  if (packet.segment().preload()) {
    preload_.handle_packet(packet);
  } else if (packet.segment().results()) {
    results_.handle_packet(packet);
  } else {
    streams_.handle_packet(packet);
  }
}

void JobAttempt::finish(v1::JobResult result) {
  v1::JobResult files;
  results_.add_losses(files);
  write_output_losses(files, notices_.prefix(),
                      [this](std::string_view lines) { display_.write_text(std::string(lines)); });
  result.mutable_lost_output()->MergeFrom(files.lost_output());
  if (result.exit_code() == 0) result.set_exit_code(files.exit_code());
  callbacks_.on_over(std::move(result));
}

RetryDecision JobAttempt::judge(const v1::JobResult& result, bool is_blameless) const {
  // A retry would not help after a requested stop, or a full disk on this host.
  const bool is_hopeless =
      !record().result() || job_.is_being_stopped() || results_.has_failed_to_store();
  RetryDecision decision = decide_retry(plan_.spec, record(), result, is_blameless);
  const bool is_free = decision.next && is_blameless &&
                       decision.next->restarts().history().free_retries() >
                           plan_.spec.restarts().history().free_retries();
  return is_hopeless && !is_free ? RetryDecision() : decision;
}

std::optional<AttemptPlan> JobAttempt::plan_retry(const v1::JobResult& result,
                                                  bool is_blameless) const {
  std::optional<v1::JobSpec> next = judge(result, is_blameless).next;
  if (!next) return std::nullopt;
  return AttemptPlan{*std::move(next), true};
}

}  // namespace rankd
