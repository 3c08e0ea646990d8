#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/model/topology/topology.h"
#include "lib/node/agent/node_agent.h"
#include "lib/node/supervise/confinement.h"
#include "lib/node/supervise/host_claims.h"
#include "lib/node/supervise/job_hooks.h"
#include "lib/node/supervise/job_preparations.h"
#include "lib/node/supervise/shepherd_process.h"
#include "lib/node/supervise/spool_watch.h"

namespace rankd {

// Runs a NodeAgent on this machine, with real shepherds, claims and timers. A NodeHost owns the
// runtime and connects it to the controller. Only its loop may call it.
class NodeRuntime : private Machine {
 public:
  struct Settings {
    DeploymentRules rules;
    ShepherdProcess::Options shepherds;
    // The topology comes from a file, so ranks are not really bound.
    bool synthetic_topology = false;
    // Where detached jobs' output is kept after their folders are gone.
    std::string spool_folder;
    uint64_t spool_limit_bytes = 0;
    // The names of the resource limits that ranks take from their submitter. Ranks inherit the
    // others from this process. Unset means all but "memlock".
    std::optional<std::vector<std::string>> propagated_limits;
    // Optional. They must outlive the runtime.
    JobHooks* hooks = nullptr;
    Confinement* confinement = nullptr;
    SpoolWatch* spools = nullptr;
  };

  // None may call back into the runtime, except to owner_of(), refuse_rank_request() and, from
  // `reset_link`, link_closed().
  struct Callbacks {
    std::function<void(wire::FromNode)> send;
    // The controller has been silent for too long, and the link is to be replaced.
    std::function<void()> reset_link;
    // Called for each packet that a shepherd sends.
    std::function<void(JobId, const wire::Routes&, PacketView)> route;
    // Optional. It is asked before each launch, and fails while no job may start here.
    std::function<Result<>()> may_take_jobs;
    // Only a system daemon needs it. It gets the reason for which the node must be drained.
    std::function<void(const std::string&)> on_fault;
  };

  // `offered` is the part of `topology` that jobs may have.
  // `spare` is a shepherd that was started early, or null.
  NodeRuntime(Loop& loop, wire::NodeDescription description, Resources offered,
              const Topology& topology, Settings settings, Callbacks callbacks,
              std::unique_ptr<ShepherdProcess> spare = nullptr);
  NodeRuntime(const NodeRuntime&) = delete;
  ~NodeRuntime() override;

  // Takes over the jobs of an earlier daemon, and starts a spare shepherd. Returns a line for each
  // folder that could not be read.
  std::vector<std::string> recover();

  // Changes the settings for the jobs that start from now on. Null `hooks` keeps the present hooks,
  // because a job whose prolog has run must also get its epilog.
  void reconfigure(uint64_t spool_limit_bytes, std::vector<std::string> propagated_limits,
                   JobHooks* hooks);

  // No job starts between these two, which surround the node's first health check. Call the first
  // before link_opened().
  void begin_check();
  void end_check();

  void link_opened();
  void link_closed();
  void receive(wire::ToNode message);
  // Tells the controller which of the offered cores and GPUs other launchers hold.
  void report_foreign_claims();
  // Offers the GPUs of `topology` in place of those that were described.
  void change_gpus(const std::shared_ptr<const Topology>& topology);

  // Drops the packet unless the job is here and `secret` is the job's.
  void deliver(JobId job, std::string_view secret, const PacketView& packet);
  // The job's user, or nothing if the job has no shepherd here.
  std::optional<uid_t> owner_of(JobId job) const;
  // Refuses a rank's request here, without passing it to the controller.
  void refuse_rank_request(JobId job, uint64_t serial, const Error& why);
  // Fails the job for this reason, records its output as lost, and has its shepherd write no more.
  void cut_output(JobId job, const Error& why);
  void kill_shepherd(JobId job) override;

  // The jobs whose end the controller has yet to acknowledge, and whether any still has a process.
  std::vector<const wire::Launch*> launches() const;
  bool has_live_jobs() const { return !live_jobs_.empty(); }
  // Sends every job's ranks SIGTERM, and gives them their grace period.
  void terminate_jobs();
  // Has every shepherd kill its ranks, which are reported as lost for the reason `why`.
  void abandon_jobs(const std::string& why);
  void kill_shepherds();

 private:
  // A launch that waits for its preparation, with the orders that have come meanwhile.
  struct Pending {
    wire::Launch launch;
    wire::Routes routes;
    std::vector<wire::Order> orders;
  };

  int64_t now_ns() override;
  void send(wire::FromNode message) override { callbacks_.send(std::move(message)); }
  void reset_link() override { callbacks_.reset_link(); }
  void prepare_job(const wire::Launch& preview) override;
  void undo_preparation(JobId job) override { preparations_.undo(job); }
  Result<> start_job(wire::Launch launch, const wire::Routes& routes) override;
  void set_routes(JobId job, const wire::Routes& routes) override;
  void pass_order(JobId job, const wire::Order& order) override;
  void forget_job(JobId job) override;
  bool claim(JobId job, const Resources& resources) override;
  void release_claims(JobId job) override { claims_.release(job); }
  wire::ForeignClaims foreign_claims() override {
    return claims_.probe(offered_.cpus, offered_.gpus);
  }

  bool is_daemon() const { return settings_.rules.shepherd_parent == ShepherdParent::kDaemon; }
  Result<> find_preloaded_files(wire::Launch& launch) const;
  JobPreparations::Parts parts_for_preparations();
  Result<> may_take_jobs() const;
  Readiness check_disks(const wire::Launch& launch) const;
  Result<std::unique_ptr<ShepherdProcess>> obtain_shepherd(const wire::Launch& launch);
  Result<> launch_at_once(wire::Launch launch, const wire::Routes& routes);
  void launch_prepared(JobId job, Result<> prepared);
  Result<> hand_over(ShepherdProcess& shepherd, wire::Launch launch, const wire::Routes& routes);
  void abort_launch(JobId job, std::string failure);
  void handle_job_gone(JobId job, std::string how);
  void add(std::unique_ptr<ShepherdProcess> shepherd, bool is_new);
  void keep_as_spare(std::unique_ptr<ShepherdProcess> shepherd);
  void start_spare();
  void replace_used_spares();
  void clean_up(Task blocking) const;
  void schedule();

  Loop& loop_;
  Settings settings_;
  Callbacks callbacks_;
  Resources offered_;
  HostClaims claims_;
  JobPreparations preparations_;
  NodeAgent agent_;
  Timer deadline_;
  std::map<JobId, std::unique_ptr<ShepherdProcess>> shepherds_;
  std::set<JobId> live_jobs_;
  std::map<JobId, Pending> pending_;
  // Shepherds that are kept ready for the next job. rankd starts one ahead, which runs as the last
  // job's user, or as root on a system node. The others have stayed after a job.
  std::list<std::unique_ptr<ShepherdProcess>> spares_;
  std::optional<Credentials> spare_user_;
  // How long the last job is likely to take to end everywhere.
  std::chrono::milliseconds ending_{};
  Timer spare_timer_;
  Timer reuse_timer_;
  // A daemon removes what is left of a job only after `ending_`, so that the job's user gets
  // the result first.
  std::vector<std::unique_ptr<ShepherdProcess>> forgotten_;
  Timer discard_timer_;
};

}  // namespace rankd
