// The mode in which a process hosts a node or a controller, and what follows from the mode.
#pragma once

namespace rankd {

struct Deployment {
  enum class Mode {
    // The controller and one node run inside rankrun.
    kStandalone,
    // A rankd-proxy runs on each host, for as long as one rankrun does.
    kJobDaemons,
    // `rankctl up` has started rankctld and rankd for one user.
    kPersonalCluster,
    // An administrator runs rankctld and rankd for all users.
    kSystemCluster,
  };

  // The mode of a rankd or rankctld whose configuration has this value for `personal`.
  static Mode mode_of_daemon(bool personal) {
    return personal ? Mode::kPersonalCluster : Mode::kSystemCluster;
  }

  Mode mode = Mode::kStandalone;
  // A starter, such as ssh or srun, has brought this process to its host.
  bool came_by_starter = false;
  // This node is one of several on one machine, each of which poses as a host of its own.
  bool simulated = false;
};

// The kind of process that starts a shepherd. Only rankd can restart and find its shepherds again,
// so the shepherds of the other two kill their job when their connection closes.
enum class ShepherdParent { kDaemon, kProxy, kRankrun };

struct DeploymentRules {
  // The controller serves one rankrun: it keeps no records, and lets a job run unbound on cores
  // that another launcher holds.
  bool standalone = false;
  // Only the user who runs the process, its owner, may use it. Otherwise the node serves all users,
  // prepares each job before accepting it, and yields its cores to no other launcher.
  bool personal = false;
  // The owner has logged in to start this node, so jobs run as the node's user even if the owner
  // has another uid on the controller's host.
  bool logged_in_by_owner = false;
  // All nodes of a job are on this machine, and ranks reach each other on the loopback interface.
  bool loopback = false;
  // The node claims its jobs' cores and GPUs against other launchers on the machine.
  bool takes_claims = false;
  // The node's own variables, such as CUDA_VISIBLE_DEVICES, say which GPUs its jobs may use.
  bool reads_gpu_grant = false;
  // The controller is in the node's process, and needs no copy of the topology as XML.
  bool controller_in_process = false;
  // The controller gives up a node that stays silent.
  bool limits_silence = false;
  ShepherdParent shepherd_parent = ShepherdParent::kDaemon;
};

DeploymentRules rules_of(const Deployment& deployment);

}  // namespace rankd
