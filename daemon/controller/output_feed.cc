#include "daemon/controller/output_feed.h"

#include "lib/model/job/events.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr size_t kMostReadsAtOnce = 8;
constexpr size_t kMostUnsentOutputBytes = 4 << 20;
// How often the feed looks whether a slow caller has made room.
constexpr std::chrono::milliseconds kRoomCheckGap(10);
constexpr std::chrono::milliseconds kSilentNodeGap(500);

}  // namespace

OutputFeed::OutputFeed(Loop& loop, RpcStream& stream, v1::WatchOutputRequest request,
                       Callbacks callbacks)
    : stream_(stream),
      request_(std::move(request)),
      callbacks_(std::move(callbacks)),
      pump_timer_(loop, [this] { pump(); }),
      retry_timer_(loop, [this] {
        for (const uint32_t node : std::exchange(silent_, {})) wake(node);
      }) {}

void OutputFeed::handle_events(const wire::Reply& reply) {
  for (const v1::JobEvent& event : events_of(reply)) {
    if (event.has_submitted() && !event.submitted().spec().detached()) {
      outcome_ = fail_as(ErrorKind::kConflict,
                         "job {} is not detached: its output goes to its rankrun", event.job());
      is_over_ = true;
    }
    if (event.has_planned() && !is_over_) begin(event.planned());
    if (event.progress().done() && !is_over_) wake(event.progress().node());
    is_over_ |= event.has_ended() && nodes_.empty();
  }
  pump_timer_.start_unless_running({});
}

void OutputFeed::begin(const v1::Plan& plan) {
  constexpr uint64_t kLargestOffset = uint64_t{1} << 62;
  nodes_.resize(plan.nodes_size());
  for (const auto& [node, offset] : request_.offsets()) {
    if (node >= nodes_.size() || offset > kLargestOffset) {
      outcome_ = fail("job {} has no output at offset {} of node {}", request_.job(), offset, node);
      is_over_ = true;
      return;
    }
    nodes_[node].offset = offset;
  }
  for (uint32_t node = 0; node < nodes_.size(); ++node) wake(node);
}

void OutputFeed::wake(uint32_t node) {
  if (nodes_[node].state != State::kAwaited) return;
  nodes_[node].state = State::kReady;
  ready_.push_back(node);
  pump_timer_.start_unless_running({});
}

void OutputFeed::pump() {
  if (is_over_) {
    const std::shared_ptr<OutputFeed> self = shared_from_this();
    callbacks_.finish(outcome_);
    return;
  }
  while (!ready_.empty() && reads_ < kMostReadsAtOnce) {
    if (stream_.unsent_bytes(0) > kMostUnsentOutputBytes) {
      pump_timer_.start(kRoomCheckGap);
      return;
    }
    const uint32_t node = ready_.front();
    ready_.pop_front();
    ++reads_;
    ask(node, State::kReading);
  }
}

void OutputFeed::ask(uint32_t node, State state) {
  nodes_[node].state = state;
  wire::Request request;
  v1::ReadOutputRequest& read =
      state == State::kReading ? *request.mutable_read_output() : *request.mutable_await_output();
  read.set_job(request_.job());
  read.set_node(node);
  read.set_offset(nodes_[node].offset);
  callbacks_.ask(request, [weak = weak_from_this(), node, state](const wire::Reply& reply) {
    const std::shared_ptr<OutputFeed> self = weak.lock();
    if (self && state == State::kReading) self->handle_output(node, reply);
    if (self && state == State::kAwaited) self->wake(node);
  });
}

void OutputFeed::handle_output(uint32_t node, const wire::Reply& reply) {
  --reads_;
  pump_timer_.start({});
  if (reply.has_refusal()) {
    const Error error = error_of(reply.refusal());
    if (error.kind == ErrorKind::kUnavailable) {
      nodes_[node].state = State::kAwaited;
      silent_.push_back(node);
      retry_timer_.start_unless_running(kSilentNodeGap);
      return;
    }
    if (outcome_) outcome_ = Failure(error);
    end_node(node);
    return;
  }
  const v1::ReadOutputResponse& response = reply.read_output();
  if (!response.output().empty()) {
    v1::NodeOutput message;
    message.set_node(node);
    *message.mutable_output() = response.output();
    message.set_next_offset(response.next_offset());
    stream_.send(message);
  }
  const bool has_moved =
      std::exchange(nodes_[node].offset, response.next_offset()) != response.next_offset();
  if (response.end()) {
    end_node(node);
  } else if (has_moved) {
    nodes_[node].state = State::kReady;
    ready_.push_back(node);
  } else {
    ask(node, State::kAwaited);
  }
}

void OutputFeed::end_node(uint32_t node) {
  nodes_[node].state = State::kOver;
  is_over_ = ++nodes_over_ == nodes_.size();
}

}  // namespace rankd
