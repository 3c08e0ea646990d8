#include "daemon/node/controller_choice.h"

#include "lib/base/loop/frame.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

ControllerChoice::Candidate::Candidate(ControllerChoice& choice, std::string where)
    : address(std::move(where)), retry(choice.loop_, [this, &choice] { choice.ask(*this); }) {}

ControllerChoice::ControllerChoice(Loop& loop, Rpc& rpc, const std::vector<std::string>& addresses,
                                   std::function<void()> on_change)
    : loop_(loop), rpc_(rpc), on_change_(std::move(on_change)) {
  for (const std::string& address : addresses) ask(candidates_.emplace_back(*this, address));
}

void ControllerChoice::ask(Candidate& candidate) {
  const auto on_message = [this, &candidate](std::string_view bytes) {
    wire::ToNode message;
    if (!decode_message(message, bytes)) return;
    candidate.why_not = message.refusal().message();
    candidate.epoch = message.epoch();
    on_change_();
  };
  const auto on_close = [this, &candidate](const std::string& why) {
    drop(candidate, why);
    on_change_();
  };
  candidate.call = rpc_.call_controller(candidate.address, kAwaitMethod);
  candidate.call->listen({on_message, on_close});
}

void ControllerChoice::drop(Candidate& candidate, const std::string& why) {
  candidate.call.reset();
  candidate.why_not = why.empty() ? "the call ended" : why;
  // Jitter spreads out the nodes that lost the controller together.
  candidate.retry.start(backoff_.next_with_jitter());
}

void ControllerChoice::doubt(const std::string& address, const std::string& why) {
  for (Candidate& candidate : candidates_) {
    if (candidate.address == address) drop(candidate, why);
  }
}

const ControllerChoice::Candidate* ControllerChoice::serving() const {
  const Candidate* best = nullptr;
  for (const Candidate& candidate : candidates_) {
    if (candidate.why_not.empty() && (best == nullptr || candidate.epoch > best->epoch))
      best = &candidate;
  }
  return best;
}

std::string ControllerChoice::reasons() const {
  std::string text;
  for (const Candidate& candidate : candidates_) {
    if (candidate.why_not.empty()) continue;
    text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", candidate.address, candidate.why_not);
  }
  return text;
}

}  // namespace rankd
