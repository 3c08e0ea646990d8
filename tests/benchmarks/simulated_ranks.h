// Stands in for one job's shepherd on one node. It starts no process, and says what a shepherd
// says: the starts, an MPI program's wire-up, and the ends.
#pragma once

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <vector>

#include "lib/node/agent/node_agent.h"

namespace rankd {

// What a job's ranks do. It travels as the program's name.
struct Script {
  static Script named(std::string_view name) {
    if (name == "crash") return {.crash_every = 10};
    if (name == "survive") return {.crash_every = 1000, .keep_going = true};
    if (name == "true") return {.wires_up = false};
    return {.held = name == "hold"};
  }

  bool crashes(uint32_t rank) const { return crash_every != 0 && rank % crash_every == 0; }
  uint32_t crashes_among(uint32_t size) const {
    return crash_every == 0 ? 0 : (size + crash_every - 1) / crash_every;
  }
  // These differ from rank to rank, so that a status cannot pass for another's.
  static uint32_t pid_of(uint32_t rank) { return 1000 + rank; }
  static uint64_t memory_of(uint32_t rank) { return (uint64_t{1} << 30) + rank; }

  uint32_t crash_every = 0;
  // The other ranks exit once they have heard of every crash. Otherwise they wait to be stopped.
  bool keep_going = false;
  // The ranks run until they are released.
  bool held = false;
  bool wires_up = true;
};

class SimulatedRanks {
 public:
  // The agent gathers single ends into one report, so the controller sees no difference.
  enum class Ends { kOneByOne, kTogether };

  SimulatedRanks(NodeAgent& agent, const wire::Launch& launch, Ends ends)
      : agent_(agent),
        ends_(ends),
        job_(launch.job()),
        size_(launch.layout().size()),
        is_alone_(launch.layout().node_count() == 1),
        script_(Script::named(launch.spec().apps(0).argv(0))),
        running_(launch.node_plan().ranks().begin(), launch.node_plan().ranks().end()) {
    for (int local = 0; const uint32_t rank : running_) {
      v1::RankStart& start = *starts_.mutable_progress()->add_started();
      start.set_rank(rank);
      start.set_pid(Script::pid_of(rank));
      start.set_cpus(
          launch.bindings(static_cast<int>(launch.node_plan().bindings(local++))).cpus());
    }
  }

  void start() {
    agent_.handle_report(job_, std::move(starts_));
    wire::Report wireup;
    wireup.mutable_progress()->set_wireup_began(script_.wires_up);
    agent_.handle_report(job_, std::move(wireup));
    std::erase_if(running_, [&](uint32_t rank) {
      if (script_.crashes(rank)) end(rank, v1::OUTCOME_SIGNALED);
      return script_.crashes(rank);
    });
    report_ends();
    if (!script_.held && script_.crash_every == 0) release();
  }

  void release() {
    end_all(v1::OUTCOME_EXITED);
    if (is_alone_ || !script_.wires_up) leave();
  }

  void handle_order(const wire::Order& order) {
    if (order.has_deaths()) {
      dead_ |= RankSet::parse(order.deaths()).value();
      if (dead_.size() == script_.crashes_among(size_)) release();
    }
    if (order.has_stop()) end_all(v1::OUTCOME_STOPPED);
    // Until then, other nodes may need its wire-up data.
    if (order.has_stop() || order.finish()) leave();
  }

 private:
  void leave() {
    if (std::exchange(gone_, true)) return;
    wire::Report delivered;
    delivered.mutable_progress()->set_output_end(0);
    agent_.handle_report(job_, std::move(delivered));
    agent_.job_gone(job_, "");
  }

  void end_all(v1::Outcome outcome) {
    for (const uint32_t rank : std::exchange(running_, {})) end(rank, outcome);
    report_ends();
  }

  void report_ends() { agent_.handle_report(job_, std::exchange(unreported_, {})); }

  void end(uint32_t rank, v1::Outcome outcome) {
    v1::RankEnd& end = *unreported_.mutable_progress()->add_ended();
    end.set_rank(rank);
    end.set_outcome(outcome);
    end.set_peak_memory_bytes(Script::memory_of(rank));
    const v1::Phase phase =
        outcome == v1::OUTCOME_EXITED ? v1::PHASE_FINALIZED : v1::PHASE_CONNECTED;
    end.set_phase(script_.wires_up ? phase : v1::PHASE_UNCONNECTED);
    if (outcome == v1::OUTCOME_EXITED) end.set_code(0);
    if (outcome == v1::OUTCOME_SIGNALED) end.set_signal(SIGSEGV);
    if (outcome == v1::OUTCOME_STOPPED) {
      end.set_signal(SIGTERM);
      end.set_activity("running");
    }
    if (ends_ == Ends::kOneByOne) report_ends();
  }

  NodeAgent& agent_;
  Ends ends_;
  JobId job_;
  uint32_t size_;
  bool is_alone_;
  Script script_;
  std::vector<uint32_t> running_;
  wire::Report starts_;
  wire::Report unreported_;
  RankSet dead_;
  bool gone_ = false;
};

}  // namespace rankd
