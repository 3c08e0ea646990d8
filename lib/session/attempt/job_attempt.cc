#include "lib/session/attempt/job_attempt.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/model/job/attempts.h"
#include "lib/report/job_text.h"

namespace rankd {

JobAttempt::Shared::Shared(const std::function<void(std::string)>& write_text)
    : results([write_text](const std::string& name) {
        write_text(message_line("rankrun", "the files that the ranks have made are in " + name));
      }) {}

JobAttempt::JobAttempt(const RunContext& context, Shared& shared, StandardInput* input,
                       Callbacks callbacks)
    : context_(context),
      callbacks_(std::move(callbacks)),
      job_(context.loop, context.cluster.open_another(),
           {.on_event = std::bind_front(&JobAttempt::take_event, this),
            .on_packet = std::bind_front(&JobAttempt::take_packet, this),
            .on_left = std::bind_front(&JobAttempt::finish, this),
            .on_overdue = callbacks_.on_overdue,
            .on_signal_sent = std::bind_front(&LauncherSignals::note_forwarded, &context.signals),
            .is_writing = callbacks_.is_writing,
            .on_contact = std::bind_front(&JobNotices::take_contact, &notices_)}),
      streams_(context.loop, job_.link(), input, callbacks_.streams),
      notices_(context, job_, shared.told, callbacks_.notices),
      preload_(context.loop, job_, context.run.preload_files),
      results_(job_, shared.results) {}

void JobAttempt::submit(v1::JobSpec spec) {
  job_.submit(std::move(spec), context_.parent, context_.run.allocation);
}

void JobAttempt::take_event(const v1::JobEvent& event) {
  notices_.take_event(event);
  preload_.take_event(event);
  if (event.has_planned()) streams_.open(record());
  if (event.progress().done()) streams_.close_node(event.progress().node());
  if (event.has_ended()) {
    finish(event.ended());
  } else {
    callbacks_.on_event(event);
  }
}

void JobAttempt::take_packet(const PacketView& packet) {
  if (packet.segment().preload()) {
    preload_.take_packet(packet);
  } else if (packet.segment().results()) {
    results_.take_packet(packet);
  } else {
    streams_.take_packet(packet);
  }
}

void JobAttempt::finish(v1::JobResult result) {
  v1::JobResult files;
  results_.add_losses(files);
  write_output_losses(files, notices_.prefix(), [this](std::string_view lines) {
    callbacks_.notices.write_text(std::string(lines));
  });
  result.mutable_lost_output()->MergeFrom(files.lost_output());
  if (result.exit_code() == 0) result.set_exit_code(files.exit_code());
  callbacks_.on_over(std::move(result));
}

bool JobAttempt::may_be_retried(const v1::JobResult& result) const {
  return result.exit_code() != 0 && record().result() && record().planned() &&
         !job_.is_being_stopped() && !was_called_off(record()) && !results_.has_failed_to_store();
}

v1::JobSpec JobAttempt::next_attempt(v1::JobSpec spec) const {
  spec.set_attempt(spec.attempt() + 1);
  v1::Placement& placement = *spec.mutable_placement();
  placement.set_skip_unavailable_hosts(true);
  for (const std::string& host : find_lost_hosts(record())) {
    if (std::ranges::count(placement.avoided_hosts(), host) == 0) placement.add_avoided_hosts(host);
  }
  return spec;
}

}  // namespace rankd
