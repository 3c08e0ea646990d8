#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "daemon/shepherd/daemon_link.h"
#include "daemon/shepherd/orphans.h"
#include "daemon/shepherd/preparation.h"
#include "daemon/shepherd/rank_starter.h"
#include "daemon/shepherd/scratch_folder.h"
#include "daemon/shepherd/starvation_watch.h"
#include "lib/model/job/signal_inbox.h"
#include "lib/shepherd/inspect/inspector.h"
#include "lib/shepherd/pmi/pmi_server.h"
#include "lib/shepherd/pmix/pmix_server.h"
#include "lib/shepherd/ranks/broadcast_signals.h"
#include "lib/shepherd/ranks/input.h"
#include "lib/shepherd/ranks/output.h"
#include "lib/shepherd/ranks/ports.h"
#include "lib/shepherd/ranks/ranks.h"
#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// One job on one node, from its launch to its end. The end has three steps: the ranks end, the
// processes that they left running are killed, and the last output and the result files are
// delivered. A node whose ranks took part in wire-up then stays until the whole job is over,
// because other nodes may still need its data. So does a node with daemons to keep, which are
// killed after all unless the whole job succeeds.
class ShepherdJob {
 public:
  struct Parts {
    Loop& loop;
    DaemonLink& link;
    PmixServer& pmix;
    BroadcastSignals& broadcasts;
    const InheritedDescriptors& inherited;
    Fd spool;
    // Set if the scratch folder has been made already.
    Fd scratch_lock;
    std::string cgroup;
    bool standalone = false;
    std::function<Result<HwlocMachine>()> find_machine;
    // Called when the job is over on this node, and the shepherd may exit.
    std::function<void()> on_finished;
  };

  ShepherdJob(Parts parts, wire::Launch launch);
  ShepherdJob(const ShepherdJob&) = delete;

  // `ready` is the outcome of the shepherd's own start. A failure is reported as the job's.
  void launch(const Result<>& ready);
  void handle_order(const wire::Order& order);
  void handle_packet(const PacketView& packet);
  // The way to the controller has broken.
  void controller_lost();
  void note_broadcast(int signal) { ranks_.note_broadcast(signal); }
  // Call this whenever a child has changed its state.
  void advance_soon();

  bool has_left_daemons() const { return has_left_daemons_; }
  const std::string& scratch() const { return map_.launch.scratch(); }

 private:
  WireupEngine::Host wireup_host();
  Result<std::string> write_topology() const;
  std::unique_ptr<OutputSink> make_sink();
  void start(Result<> prepared);
  void hold_files();
  void stop_holding_files();
  void send_to_controller(const wire::RankRequest& request);
  void send_to_launcher(wire::Segment segment, std::string_view payload);
  void tick_launcher();
  void deliver_signals();
  void stop(const wire::Stop& order);
  void fail_job(const Error& error);
  void report_progress();
  void send_last_words();
  void report_output();
  void advance();
  bool waits_for_leftovers();
  bool may_keep_daemons() const;
  bool end_leftovers();
  bool kill_leftovers(const std::function<bool(pid_t)>& spared);

  Parts parts_;
  JobMap map_;
  Channel launcher_;
  Timer launcher_timer_;
  WireupEngine wireup_;
  Timer wireup_timer_;
  Ranks ranks_;
  Timer phase_timer_;
  OutputCollector output_;
  InputFeeder input_;
  PmiServer pmi_;
  Inspector inspector_;
  Ports ports_;
  Preparation preparation_;
  Orphans orphans_;
  RankStarter starter_;
  ScratchFolder scratch_folder_;
  std::optional<StarvationWatch> starvation_watch_;
  SignalInbox signals_;

  bool is_preparing_ = true;
  // For a job that only holds files: from their arrival until the order to stop.
  bool is_holding_files_ = false;
  // The first connection of a rank has yet to be reported.
  bool wireup_is_unreported_ = false;
  bool advance_posted_ = false;
  std::optional<int> stop_signal_;
  Timer grace_timer_;
  Timer leftover_timer_;
  // The time in which leftover processes may end by themselves is over.
  bool leftovers_overdue_ = false;
  // The longer time that output filters get to end by themselves is over too.
  bool is_grace_over_ = false;
  Timer filter_timer_;
  // Why some of the ranks' output may be missing, although the shepherd has read their streams to
  // the end.
  std::string output_loss_;
  // The names of the leftovers that were killed after the ranks had ended by themselves.
  std::map<pid_t, std::string> killed_;
  bool has_left_daemons_ = false;
  bool swept_ = false;
  bool are_last_words_overdue_ = false;
  Timer last_words_timer_{parts_.loop, [this] {
                            are_last_words_overdue_ = true;
                            advance_soon();
                          }};
  bool output_reported_ = false;
  bool released_ = false;
  bool has_succeeded_ = false;
};

}  // namespace rankd
