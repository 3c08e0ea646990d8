// Drives a real rankctld with simulated nodes, each on a TLS connection of its own.
// scripts/bench-scale runs it.
//
//   cluster_load CLUSTER_FOLDER NODES CORES_PER_NODE
//
// It prints "registered" whenever every node has come to be, and obeys these lines of its input:
//
//   run SCRIPT RANKS   Runs a job with RANKS on each node. Prints "running" once held ranks
//                      have started, and "ended" and "checked CODE" once no node has the job.
//   release            Lets held ranks exit.
//   pings              Prints how many pings the nodes have sent.
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include "lib/base/core/text.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/clock.h"
#include "lib/model/job/user.h"
#include "lib/net/certs/certificate_folder.h"
#include "lib/net/grpc/rpc.h"
#include "tests/benchmarks/simulated_node.h"
#include "tests/benchmarks/simulated_user.h"

namespace rankd {
namespace {

// Every handshake is made by this process, where real nodes would each make their own.
constexpr size_t kMostConnecting = 64;
// Debian's gRPC searches all of a queue's open operations whenever one completes.
constexpr uint32_t kNodesPerRpc = 500;
constexpr std::chrono::milliseconds kTickGap(200);

void say(std::string_view line) { write_all(STDOUT_FILENO, fmt::format("{}\n", line)); }

class ClusterLoad {
 public:
  ClusterLoad(Loop& loop, std::string controller)
      : controller_(std::move(controller)), ticks_(loop, [this] { tick(); }) {
    ticks_.repeat(kTickGap);
  }

  void add_node(wire::NodeDescription description, Rpc* rpc) {
    Member& member = members_.emplace_back();
    member.rpc = rpc;
    member.node.emplace(
        std::move(description),
        SimulatedNode::Host{
            .clock = monotonic_ns,
            .send = [this, &member](const wire::FromNode& message) { send(member, message); },
            .reset_link = [this, &member] { disconnect(member); },
            .post = [this](std::function<void()> task) { work_.push_back(std::move(task)); },
            .ends = SimulatedRanks::Ends::kTogether});
    unconnected_.push_back(&member);
  }

  void obey(std::string_view line) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() == 3 && words[0] == "run") {
      user_.emplace(++last_client_, make_user(Credentials::of_this_process(), "load"),
                    std::string(words[1]), members_.size(),
                    parse_number<uint32_t>(words[2]).value_or(1));
      awaits_start_ = Script::named(words[1]).held;
      send(members_.front(), user_->attach());
    } else if (line == "release") {
      for (Member& member : members_) member.node->release_ranks();
    } else if (line == "pings") {
      say(std::to_string(pings_));
    } else {
      say("unknown command");
    }
  }

 private:
  struct Member {
    std::optional<SimulatedNode> node;
    Rpc* rpc = nullptr;
    std::unique_ptr<RpcStream> stream;
    bool welcomed = false;
  };

  void connect_some() {
    for (; connecting_ < kMostConnecting && !unconnected_.empty(); unconnected_.pop_front()) {
      Member& member = *unconnected_.front();
      ++connecting_;
      member.stream = member.rpc->call_controller(controller_, kControlMethod);
      member.stream->listen(
          {.on_message = [this, &member](std::string_view bytes) { take(member, bytes); },
           .on_close = [this, &member](const std::string& /*why*/) { disconnect(member); }});
      member.node->agent().link_opened();
    }
  }

  void disconnect(Member& member) {
    member.node->agent().link_closed();
    member.stream.reset();
    --(std::exchange(member.welcomed, false) ? registered_ : connecting_);
    unconnected_.push_back(&member);
  }

  void send(Member& member, const wire::FromNode& message) {
    pings_ += message.has_ping() ? 1 : 0;
    if (member.stream) member.stream->send(message);
  }

  void take(Member& member, std::string_view bytes) {
    wire::ToNode message;
    if (!decode_message(message, bytes)) return;
    for (const std::string& part : message.batch()) take(member, part);
    if (!message.batch().empty()) return;
    if (user_ && message.has_client_reply()) handle_reply(message.client_reply().reply());
    if (message.has_welcome()) {
      member.welcomed = true;
      --connecting_;
      if (++registered_ == members_.size()) say("registered");
      if (user_ && &member == &members_.front()) send(member, user_->attach());
      connect_some();
    }
    member.node->agent().receive(std::move(message));
    for (const auto& task : std::exchange(work_, {})) task();
    // Each real node has a loop of its own, and pings on time however busy the others are.
    if (std::chrono::steady_clock::now() - last_tick_ >= kTickGap) tick_nodes();
  }

  void handle_reply(const wire::Reply& reply) {
    user_->take(reply);
    if (user_->all_started() && std::exchange(awaits_start_, false)) say("running");
  }

  void tick_nodes() {
    last_tick_ = std::chrono::steady_clock::now();
    for (Member& member : members_) member.node->agent().tick();
  }

  void tick() {
    tick_nodes();
    connect_some();
    const auto is_idle = [](const Member& member) { return member.node->is_idle(); };
    if (!user_ || !user_->is_done() || !std::ranges::all_of(members_, is_idle)) return;
    say("ended");
    const Result<int> code = user_->check();
    say(code ? fmt::format("checked {}", *code) : code.error().message);
    user_.reset();
  }

  // What the ranks do about the message in hand.
  std::vector<std::function<void()>> work_;
  std::string controller_;
  Timer ticks_;
  std::chrono::steady_clock::time_point last_tick_;
  std::deque<Member> members_;
  std::deque<Member*> unconnected_;
  size_t connecting_ = 0;
  size_t registered_ = 0;
  uint64_t pings_ = 0;
  // On the first node.
  std::optional<SimulatedUser> user_;
  uint64_t last_client_ = 0;
  bool awaits_start_ = false;
};

Result<> run(const std::string& folder, uint32_t node_count, uint32_t cores) {
  raise_open_file_limit();
  NodeConfig config = RANKD_TRY(load_node_config(folder + "/n1/rankd.toml"));
  config.tls =
      RANKD_TRY(RANKD_TRY(CertificateFolder::open(folder + "/certs"))
                    .issue({CertificateRole::kNode, "*"}, 1, CertificateFolder::IfPresent::kKeep));
  const auto topology = RANKD_TRY(Topology::from_description(fmt::format("core:{} pu:1", cores)));
  Loop loop;
  ClusterLoad load(loop, config.controllers.front());
  Rpc* rpc = nullptr;
  for (uint32_t number = 1; number <= node_count; ++number) {
    if (number % kNodesPerRpc == 1) rpc = RANKD_TRY(Rpc::create(loop, config.tls)).release();
    load.add_node(SimulatedNode::describe(number, *topology), rpc);
  }
  std::string line;
  const FdWatch input(loop, Fd(STDIN_FILENO), [&] {
    char letter = 0;
    if (read(STDIN_FILENO, &letter, 1) <= 0) std::quick_exit(0);
    if (letter == '\n') {
      load.obey(std::exchange(line, {}));
    } else {
      line += letter;
    }
  });
  loop.run();
  return {};
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const auto number = [&](int at) { return rankd::parse_number<uint32_t>(argv[at]).value_or(1); };
  const rankd::Result<> result = argc == 4
                                     ? rankd::run(argv[1], number(2), number(3))
                                     : rankd::fail("usage: CLUSTER_FOLDER NODES CORES_PER_NODE");
  if (!result) fmt::print(stderr, "cluster_load: {}\n", result.error().message);
  return 1;
}
