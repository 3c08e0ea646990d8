#include "client/rankrun/job_streams.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "lib/channel/launcher_protocol.h"
#include "lib/command/rank_command.h"

namespace rankd {
namespace {

constexpr size_t kInputBytes = 128 << 10;
constexpr std::chrono::milliseconds kTick(Channel::kTickMs);

// Blocks. Our input is shared with other processes, so it cannot be made non-blocking.
std::string read_input_message() {
  std::string message(1 + kInputBytes, kInputData);
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, message.data() + 1, kInputBytes);
    if (count > 0) {
      message.resize(1 + count);
      return message;
    }
    const int error_number = count < 0 ? errno : 0;
    // With SIGTTIN blocked, this is what reading a terminal from the background gives.
    if (error_number == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
      poll(nullptr, 0, 100);
    } else if (error_number == EAGAIN || error_number == EINTR) {
      pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
      poll(&readable, 1, -1);
    } else {
      return {kInputEnd};
    }
  }
}

// Whether something may wait for a prompt before it writes our input: a program at the other end of
// a pipe, or a person who reads our output through one, as with `| tee`.
bool input_may_answer() {
  struct stat input{};
  struct stat output{};
  if (fstat(STDIN_FILENO, &input) != 0 || fstat(STDOUT_FILENO, &output) != 0) return false;
  return S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode) ||
         (isatty(STDIN_FILENO) != 0 && !S_ISREG(output.st_mode));
}

}  // namespace

JobStreams::JobStreams(Loop& loop, JobLink& link, Display& display, ToolConnections& tools)
    : loop_(loop), link_(link), display_(display), tools_(tools), tick_timer_(loop, [this] {
        tick();
      }) {}

void JobStreams::open(const JobRecord& job) {
  job_ = job.id();
  node_count_ = job.plan().nodes_size();
  const auto ranks = parse_rank_selection(job.spec().streams().stdin_ranks(), job.size());
  for (const Rank rank : ranks.value_or(RankSet())) readers_.insert(job.place(rank).node);
  if (job.size() == 1) {
    // No other rank has lines that could tear this one's, or be held up by them.
    RankSet only;
    only.insert(Rank(0));
    display_.set_prompting_ranks(std::move(only));
  } else if (!readers_.empty() && input_may_answer()) {
    display_.set_prompting_ranks(*ranks);
    prompts_end_with_input_ = true;
  }
  read_input();
}

Channel& JobStreams::channel(JobId job, uint32_t node) {
  const auto transmit = [this, job, node](wire::Segment segment, std::string_view payload) {
    PacketView packet(Endpoint::of_node(node), std::move(segment), payload);
    packet.set_job(job);
    link_.send(std::move(packet));
  };
  return channels_.try_emplace({job, node}, launcher_window(node_count_), transmit).first->second;
}

void JobStreams::take_packet(const PacketView& packet) {
  const std::optional<uint32_t> node = packet.from().node();
  if (node_count_ == 0 || !node) return;
  Channel& from = channel(packet.job(), *node);
  if (from.receive(packet.segment(), packet.payload())) {
    tools_.copy_output(packet.payload());
    display_.write_output(std::string(packet.payload()),
                          [&from, bytes = packet.payload().size()] { from.consume(bytes); });
  }
  read_input();
}

void JobStreams::close_node(const JobRecord& job, uint32_t node) {
  if (!job.node(node).output_loss.empty()) {
    RankSet ranks;
    for (const uint32_t rank : job.plan().nodes(static_cast<int>(node)).ranks()) {
      ranks.insert(Rank(rank));
    }
    display_.end_lines(std::move(ranks));
  }
  if (readers_.erase(node) > 0) read_input();
}

void JobStreams::tick() {
  for (const uint32_t node : readers_) {
    channel(node).tick();
    if (!channel(node).settled()) tick_timer_.start_unless_running(kTick);
  }
}

void JobStreams::read_input() {
  if (reading_ || readers_.empty() ||
      !std::ranges::all_of(readers_, [this](uint32_t node) { return channel(node).has_room(); })) {
    return;
  }
  reading_ = true;
  input_worker_.post(
      [this] { loop_.post([this, message = read_input_message()] { send_input(message); }); });
}

void JobStreams::send_input(const std::string& message) {
  for (const uint32_t node : readers_) channel(node).send(message);
  tick_timer_.start_unless_running(kTick);
  reading_ = message.front() == kInputEnd;
  if (reading_ && prompts_end_with_input_) display_.set_prompting_ranks({});
  read_input();
}

}  // namespace rankd
