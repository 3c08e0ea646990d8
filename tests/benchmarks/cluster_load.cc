// Drives a real rankctld with simulated nodes: each is the real NodeAgent on a TLS connection of
// its own, but starts no process, and its ranks exit at once. scripts/bench-scale runs it.
//
//   cluster_load CLUSTER_FOLDER NODES RANKS_PER_NODE
//
// It prints "registered" whenever every node has come to be, and runs one job over all of them for
// each line of its input, printing "ended CODE RANKS".
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <deque>

#include "lib/base/text.h"
#include "lib/certs/certificate_folder.h"
#include "lib/job/user.h"
#include "lib/loop/frame.h"
#include "lib/node/node_agent.h"
#include "lib/os/clock.h"
#include "lib/rpc/rpc.h"
#include "lib/topology/topology.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// Every handshake is made on these two cores, where real nodes would each make their own.
constexpr size_t kMostConnecting = 64;

class SimulatedNode;

struct Cluster {
  void connect_some();

  Loop& loop;
  Rpc& rpc;
  std::string controller;
  size_t size = 0;
  size_t registered = 0;
  size_t connecting = 0;
  std::deque<SimulatedNode*> unconnected;
};

void say(std::string_view line) { write_all(STDOUT_FILENO, fmt::format("{}\n", line)); }

class SimulatedNode : private Machine {
 public:
  SimulatedNode(Cluster& cluster, wire::NodeDescription description)
      : cluster_(cluster), agent_(std::move(description), *this) {
    cluster_.unconnected.push_back(this);
  }

  void connect() {
    stream_ = cluster_.rpc.call(cluster_.controller, CertificateRole::kController, kControlMethod);
    stream_->listen({.on_message = [this](std::string_view bytes) { take(bytes); },
                     .on_close = [this](const std::string& /*why*/) { reset_link(); }});
    agent_.link_opened();
  }

  void tick() { agent_.tick(); }

  void submit(uint32_t ranks) {
    wire::FromNode message;
    wire::ClientRequest& request = *message.mutable_client_request();
    request.set_client(++last_client_);
    *request.mutable_user() = make_user(Credentials::of_this_process(), "load");
    v1::App& app =
        *request.mutable_request()->mutable_run()->mutable_submit()->mutable_spec()->add_apps();
    app.add_argv("true");
    app.mutable_placement()->set_size(ranks);
    ended_ranks_ = 0;
    send(std::move(message));
  }

 private:
  void take(std::string_view bytes) {
    wire::ToNode message;
    if (!decode_message(message, bytes)) return;
    const wire::Reply& reply = message.client_reply().reply();
    if (reply.has_refusal()) say("refused " + reply.refusal().message());
    for (const v1::JobEvent& event : reply.events().events()) {
      ended_ranks_ += event.progress().ended_size();
      if (event.has_ended())
        say(fmt::format("ended {} {}", event.ended().exit_code(), ended_ranks_));
    }
    if (message.has_welcome()) {
      welcomed_ = true;
      --cluster_.connecting;
      if (++cluster_.registered == cluster_.size) say("registered");
      cluster_.connect_some();
    }
    agent_.receive(std::move(message));
  }

  int64_t now_ns() override { return monotonic_ns(); }
  void send(wire::FromNode message) override {
    if (stream_) stream_->send(message);
  }

  void reset_link() override {
    agent_.link_closed();
    stream_.reset();
    --(std::exchange(welcomed_, false) ? cluster_.registered : cluster_.connecting);
    cluster_.unconnected.push_back(this);
  }

  // As a shepherd does: the starts, the ends, and then that all are gone.
  Result<> start_job(wire::Launch launch, const wire::Routes& /*routes*/) override {
    cluster_.loop.post([this, launch = std::move(launch)] {
      std::array<wire::Report, 2> reports;
      for (int local = 0; local < launch.share().ranks_size(); ++local) {
        v1::RankStart& start = *reports[0].mutable_progress()->add_started();
        start.set_rank(launch.share().ranks(local));
        start.set_pid(1000 + local);
        start.set_cpus(launch.bindings(static_cast<int>(launch.share().bindings(local))).cpus());
        v1::RankEnd& end = *reports[1].mutable_progress()->add_ended();
        end.set_rank(start.rank());
        end.set_outcome(v1::OUTCOME_EXITED);
        end.set_code(0);
        end.set_peak_memory_bytes(1 << 20);
      }
      for (wire::Report& report : reports)
        agent_.take_report(JobId(launch.job()), std::move(report));
      agent_.job_gone(JobId(launch.job()), "");
    });
    return {};
  }

  void set_routes(JobId /*job*/, const wire::Routes& /*routes*/) override {}
  void pass_order(JobId /*job*/, const wire::Order& /*order*/) override {}
  void kill_shepherd(JobId /*job*/) override {}
  void forget_job(JobId /*job*/) override {}
  bool claim(JobId /*job*/, const CpuSet& /*cpus*/, const GpuSet& /*gpus*/) override {
    return true;
  }
  void release_claims(JobId /*job*/) override {}
  wire::ForeignClaims foreign_claims() override { return {}; }

  Cluster& cluster_;
  NodeAgent agent_;
  std::unique_ptr<RpcStream> stream_;
  bool welcomed_ = false;
  uint64_t last_client_ = 0;
  size_t ended_ranks_ = 0;
};

void Cluster::connect_some() {
  for (; connecting < kMostConnecting && !unconnected.empty(); unconnected.pop_front()) {
    ++connecting;
    unconnected.front()->connect();
  }
}

Result<> run(const std::string& folder, uint32_t node_count, uint32_t ranks_per_node) {
  raise_open_file_limit();
  NodeConfig config = RANKD_TRY(load_node_config(folder + "/n1/rankd.toml"));
  config.tls =
      RANKD_TRY(RANKD_TRY(CertificateFolder::open(folder + "/certs"))
                    .issue({CertificateRole::kNode, "*"}, 1, CertificateFolder::IfPresent::kKeep));
  const auto topology =
      RANKD_TRY(Topology::from_description(fmt::format("core:{} pu:1", ranks_per_node)));
  Loop loop;
  Cluster cluster{loop, *RANKD_TRY(Rpc::create(loop, config.tls)).release(), config.controller,
                  node_count};
  std::deque<SimulatedNode> nodes;
  for (uint32_t index = 1; index <= node_count; ++index) {
    wire::NodeDescription description;
    description.set_name(fmt::format("sim{}", index));
    description.set_topology(topology->to_xml());
    description.set_cpus(topology->cpus().to_string());
    description.set_address("127.0.0.1:1");
    description.set_boot_id(description.name());
    description.set_takes_claims(true);
    nodes.emplace_back(cluster, std::move(description));
  }
  Timer ticks(loop, [&] {
    for (SimulatedNode& node : nodes) node.tick();
    cluster.connect_some();
  });
  ticks.repeat(milliseconds(100));
  const FdWatch input(loop, Fd(STDIN_FILENO), [&] {
    char letter = 0;
    if (read(STDIN_FILENO, &letter, 1) <= 0) std::quick_exit(0);
    if (letter == '\n') nodes.front().submit(node_count * ranks_per_node);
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
                                     : rankd::fail("usage: CLUSTER_FOLDER NODES RANKS_PER_NODE");
  if (!result) fmt::print(stderr, "cluster_load: {}\n", result.error().message);
  return 1;
}
