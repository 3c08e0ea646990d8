#include "lib/controller/embedded/embedded_controller.h"

#include <unistd.h>

#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"

namespace rankd {
namespace {

// With no store, rankctl can show only the ended jobs that are still in memory.
constexpr size_t kEndedJobsKept = 16;
// A century, for a node in the controller's own process, which a shell may suspend for any time.
constexpr int64_t kNoSilenceLimit = int64_t{100} * 365 * 24 * 3600 * kSecond;

}  // namespace

EmbeddedController::EmbeddedController(Loop& loop, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), deadline_(loop, [this] {
        controller_->tick();
        flush();
      }) {}

Result<> EmbeddedController::start(const Deployment& deployment, pid_t rankrun,
                                   uint32_t silence_limit_ms) {
  const DeploymentRules rules = rules_of(deployment);
  ControllerSettings settings{.standalone = rules.standalone,
                              .clock = SteadyDate(),
                              .make_secret = [] { return random_hex(16); }};
  if (rules.personal) settings.owner = geteuid();
  if (silence_limit_ms != 0) settings.silence_limit_ns = silence_limit_ms * kMillisecond;
  if (!rules.limits_silence) settings.silence_limit_ns = kNoSilenceLimit;
  controller_ = RANKD_TRY(Controller::create(
      std::move(settings), {.last_job = static_cast<uint64_t>(rankrun) - 1}, nullptr));
  return {};
}

void EmbeddedController::link_opened(LinkId link, Controller::Peer peer) {
  controller_->link_opened(link, std::move(peer));
}

void EmbeddedController::receive(LinkId link, wire::FromNode message) {
  loop_.post([this, link, message = std::move(message)]() mutable {
    controller_->receive(link, message);
    flush();
  });
}

void EmbeddedController::link_closed(LinkId link) {
  loop_.post([this, link] {
    controller_->link_closed(link);
    flush();
  });
}

void EmbeddedController::lose_node(std::string name, std::string why) {
  loop_.post([this, name = std::move(name), why = std::move(why)] {
    controller_->lose_node(name, why);
    flush();
  });
}

void EmbeddedController::flush() {
  Actions actions = controller_->drain_actions();
  for (auto& [link, message] : actions.urgent) callbacks_.send(link, std::move(message));
  for (auto& [link, message] : actions.messages) {
    std::ignore = message.ParseFromString(controller_->serialize(message));
    callbacks_.send(link, std::move(message));
  }
  if (callbacks_.drop) std::ranges::for_each(actions.dropped, callbacks_.drop);
  for (v1::JobSummary& job : actions.changes.ended_jobs) {
    if (callbacks_.on_job_end) callbacks_.on_job_end(JobId(job.job()));
    ended_.push_back(std::move(job));
  }
  for (; ended_.size() > kEndedJobsKept; ended_.pop_front())
    controller_->archived({&ended_.front(), 1});
  deadline_.start(std::chrono::milliseconds(controller_->time_to_deadline_ns() / kMillisecond + 1));
}

}  // namespace rankd
