#include "lib/node/routing/peer_link.h"

#include <bit>

namespace rankd {
namespace {

constexpr size_t kMostQueuedBytesPerUser = 16 << 20;
// A working link is asked this often.
constexpr int kTicksBetweenQuestions = 2;
// A connection that has worked and then stays silent this long is probably dead.
constexpr int kTicksToDoubt = 4;
// The gap between new connections. Each costs the peer a handshake, and a peer that is silent only
// because it is overloaded would never catch up with a steady flow of them. So after the first few,
// which cover the default silence limit, each gap is twice the last.
constexpr int kTicksPerAttempt = 16;
constexpr unsigned kSteadyAttempts = 4;

bool is_time_for_attempt(int silent_ticks) {
  const unsigned gaps = silent_ticks / kTicksPerAttempt;
  return silent_ticks % kTicksPerAttempt == 0 &&
         (gaps <= kSteadyAttempts || std::has_single_bit(gaps));
}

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
  attempt->packets = dialer_.call_node(address_, kPeerMethod);
  attempt->packets->listen(
      {.on_message = [](std::string_view /*bytes*/) {},
       .on_close = std::bind_front(&PeerLink::handle_failure, this, std::ref(*attempt))});
  // After a failure, the answer is what ends the doubt.
  if (in_doubt_) ask(*attempt);
  return attempt;
}

void PeerLink::ask(Attempt& attempt) {
  in_doubt_ = true;
  attempt.ticks = 0;
  attempt.question = dialer_.call_beside(*attempt.packets, kHealthMethod);
  // If the connection fails, the packets' stream hears of it too.
  attempt.question->listen(
      {.on_message = [this, &attempt](std::string_view /*bytes*/) { handle_answer(attempt); }});
  attempt.question->send_bytes("");
}

void PeerLink::handle_answer(Attempt& attempt) {
  attempt.question.reset();
  attempt.has_worked = true;
  attempt.ticks = 0;
  if (&attempt == fresh_.get()) current_ = std::move(fresh_);
  fresh_.reset();
  in_doubt_ = false;
  failing_ticks_ = 0;
  cause_.clear();
}

void PeerLink::handle_failure(Attempt& attempt, const std::string& why) {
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
    return;
  }
  const bool is_newly_silent = current_->ticks == kTicksToDoubt;
  const bool is_due = is_time_for_attempt(current_->ticks);
  // A new connection that has failed says more than the old one's silence.
  if (is_newly_silent || (is_due && fresh_)) cause_ = kNoAnswer;
  if (is_due || (is_newly_silent && current_->has_worked)) fresh_ = connect();
}

}  // namespace rankd
