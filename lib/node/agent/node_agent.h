// A node's side of the control protocol. The agent does no I/O: a real node gives it a real
// Machine, and the simulations give it a simulated one.
//
// The agent keeps each job's reports until the controller says that they are stored, and sends them
// all again on each new link. The agent does not trust a shepherd, whose user can forge its
// messages: only the Machine can say that a job's processes are gone.
//
// A shepherd may report each rank by itself, so the agent merges reports. The more nodes a job has,
// the less often each node reports. An update that can decide the job's outcome is never delayed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/rate_limit.h"
#include "lib/base/core/time.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/job/claims.h"
#include "lib/node/agent/clock_offset.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// What the agent needs from the process that runs it: a clock, the link, shepherds and claims. No
// method may call back into the agent.
class Machine {
 public:
  virtual ~Machine() = default;

  // The time on a clock that never steps.
  virtual int64_t now_ns() = 0;
  virtual void send(wire::FromNode message) = 0;
  // Drops the link to the controller and makes another.
  virtual void reset_link() = 0;

  // These two are only for a node whose description has `prepares_jobs`. prepare_job() does every
  // step that can fail before a rank starts, for a launch whose plan is not committed yet, and the
  // machine answers with NodeAgent::job_prepared(). Either start_job() or undo_preparation()
  // follows. After undo_preparation(), the machine must drop an answer that is still to come.
  virtual void prepare_job(const wire::Launch& /*preview*/) {}
  virtual void undo_preparation(JobId /*job*/) {}

  virtual Result<> start_job(wire::Launch launch, const wire::Routes& routes) = 0;
  virtual void set_routes(JobId job, const wire::Routes& routes) = 0;
  virtual void pass_order(JobId job, const wire::Order& order) = 0;
  virtual void kill_shepherd(JobId job) = 0;
  // The controller has stored the job's end, so the job's folder can go.
  virtual void forget_job(JobId job) = 0;

  // Claims all of the resources host-wide and returns true, or claims none of them.
  virtual bool claim(JobId job, const Resources& resources) = 0;
  virtual void release_claims(JobId job) = 0;
  // What standalone runs and other clusters have claimed on this machine.
  virtual wire::ForeignClaims foreign_claims() = 0;
};

class NodeAgent {
 public:
  NodeAgent(wire::NodeDescription description, Machine& machine)
      : description_(std::move(description)), machine_(machine) {}

  // Takes over a job that an earlier run of the daemon started. Call it before link_opened().
  Result<> adopt(const wire::Launch& launch);
  // For an adopted job whose shepherd still runs. Fails the job if the shepherd is of a release
  // that this one does not work with.
  void refuse_shepherd_if_too_old(const wire::Launch& launch);

  void link_opened();
  void link_closed();
  // Handles a message from the controller. The caller itself handles those for local clients and
  // for detached jobs' output.
  void receive(wire::ToNode message);
  bool registered() const { return link_ == Link::kRegistered; }

  // Between these two calls, the controller is told that the node's first health check has not
  // ended. Call begin_check() before link_opened().
  void begin_check() { is_checking_ = true; }
  void end_check();

  void job_prepared(JobId id, const Result<>& result);
  void handle_report(JobId id, wire::Report report);
  void handle_rank_request(JobId id, wire::RankRequest request);
  // Call this if time will pass between the end of the job's last process and job_gone(), as for an
  // epilog. The agent then does not take the delay for a shepherd that hangs.
  void job_emptied(JobId id);
  // Releases the job's claims, and reports that the job is done here. `loss` says how the shepherd
  // ended, and is used only for a rank or output that is unaccounted for. It is empty if the job
  // never had a shepherd.
  void job_gone(JobId id, std::string loss);
  // Tells the controller what other launchers have claimed on this host, and keeps checking until
  // they have released everything.
  void report_foreign_claims();
  // Tells the controller that the node's GPUs have changed. Without a link, the next Hello does.
  void change_gpus(wire::GpusChanged change);

  void tick();
  // When tick() is next due. Ask again after any other call, which may have made it earlier.
  int64_t next_deadline_ns() const;

 private:
  // A new link first measures the offset of the controller's clock, and then sends the Hello.
  enum class Link { kClosed, kMeasuring, kGreeting, kRegistered };

  struct Job {
    std::string name_space;
    uint32_t node_count = 1;
    v1::Ending ending;
    RankSet unstarted;
    RankSet unended;
    // Everything that has been reported of the job, to send again on a new link.
    wire::Report history;
    // The part of the history that waits for the next report.
    wire::Report unsent;
    RateLimit reports;
    bool has_failed = false;
    int64_t next_phases_ns = 0;
    bool discard_output = false;
    // What the shepherd has said of its output, beside `output_end` in the history.
    bool dropped_output = false;
    std::string output_loss;
    std::string killed_leftovers;
    // When a shepherd that has not obeyed an order to stop is killed.
    int64_t kill_ns = kNever;
    bool killed = false;
    bool is_empty = false;
    // A rank has sent the controller a request, which a broken link would lose.
    bool has_asked = false;
  };

  // A job whose cores are claimed, and whose launch order has not come yet.
  struct Unlaunched {
    // Counts the controller's tries at placing the job.
    uint64_t attempt = 0;
    bool has_preview = false;
  };

  Job& add_job(const wire::Launch& launch);
  void handle_ping(const wire::Ping& ping);
  void handle_order(wire::JobOrder message);
  Result<> claim_unless_granted(const wire::Launch& launch);
  void handle_claim_order(const wire::Claim& order);
  void answer_claim(JobId id, uint64_t attempt, bool granted, const std::string& failure = "");
  void release_unlaunched(JobId job);
  wire::Report keep_new_and_plausible(Job& job, wire::Report told);
  void publish(JobId id, Job& job, const wire::Report& update);
  void send_report(JobId id, Job& job);
  void fail_rank_requests(JobId id);
  void send(wire::FromNode message);
  void ping_if_quiet();
  void ping();

  wire::NodeDescription description_;
  Machine& machine_;
  std::map<JobId, Job> jobs_;
  std::map<JobId, Unlaunched> unlaunched_;
  bool is_checking_ = false;
  std::string foreign_claims_;
  int64_t next_probe_ns_ = kNever;

  Link link_ = Link::kClosed;
  ClockOffset offset_;
  int pings_answered_ = 0;
  int64_t silence_limit_ns_ = 30 * kSecond;
  int64_t last_sent_ns_ = 0;
  int64_t last_heard_ns_ = 0;
  int64_t last_ping_ns_ = 0;
  int64_t next_ping_ns_ = kNever;
  int64_t give_up_ns_ = kNever;
};

}  // namespace rankd
