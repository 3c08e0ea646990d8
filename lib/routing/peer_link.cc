#include "lib/routing/peer_link.h"

#include "lib/rpc/connection_failure.h"

namespace rankd {
namespace {

constexpr size_t kMostQueuedBytesPerUser = 16 << 20;
// A working link is asked this often.
constexpr int kTicksBetweenQuestions = 2;
// After so long without an answer a new connection is tried, and is itself replaced as often.
constexpr int kTicksPerAttempt = 4;

}  // namespace

bool PeerLink::prepare(uid_t user) {
  if (!current_) current_ = connect();
  return current_->packets->unsent_bytes(user) < kMostQueuedBytesPerUser;
}

void PeerLink::send(uid_t user, std::string packet) {
  current_->packets->send_bytes(std::move(packet), user);
}

std::unique_ptr<PeerLink::Attempt> PeerLink::connect() {
  auto attempt = std::make_unique<Attempt>();
  attempt->packets = rpc_.call(address_, CertificateRole::kNode, kPeerMethod);
  attempt->packets->listen(
      {.on_message = [](std::string_view /*bytes*/) {},
       .on_close = std::bind_front(&PeerLink::take_failure, this, std::ref(*attempt))});
  // After a failure, the answer is what ends the doubt.
  if (in_doubt_) ask(*attempt);
  return attempt;
}

void PeerLink::ask(Attempt& attempt) {
  in_doubt_ = true;
  attempt.ticks = 0;
  attempt.question = rpc_.call_beside(*attempt.packets, kHealthMethod);
  // If the connection fails, the packets' stream hears of it too.
  attempt.question->listen(
      {.on_message = [this, &attempt](std::string_view /*bytes*/) { take_answer(attempt); }});
  attempt.question->send_bytes("");
}

void PeerLink::take_answer(Attempt& attempt) {
  attempt.question.reset();
  attempt.ticks = 0;
  if (&attempt == fresh_.get()) current_ = std::move(fresh_);
  fresh_.reset();
  in_doubt_ = false;
  failing_ticks_ = 0;
  cause_.clear();
}

void PeerLink::take_failure(Attempt& attempt, const std::string& why) {
  in_doubt_ = true;
  cause_ = why;
  if (&attempt == current_.get()) current_ = std::move(fresh_);
  fresh_.reset();
}

void PeerLink::tick() {
  if (in_doubt_) ++failing_ticks_;
  if (!current_) return;
  ++current_->ticks;
  if (!current_->question) {
    if (current_->ticks >= kTicksBetweenQuestions) ask(*current_);
  } else if (current_->ticks % kTicksPerAttempt == 0) {
    // A new connection that has failed says more than the old one's silence.
    if (fresh_ || current_->ticks == kTicksPerAttempt) cause_ = kNoAnswer;
    fresh_ = connect();
  }
}

}  // namespace rankd
