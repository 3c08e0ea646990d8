// The daemons' settings, and the TOML files that hold them. docs/reference/administration.md lists
// the keys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/limits.h"
#include "lib/base/core/result.h"
#include "lib/base/os/system_paths.h"
#include "lib/base/sets/host_name.h"

namespace rankd {

// Paths of PEM files.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

struct LimitsConfig {
  Limits each_user;
  // By name or number.
  std::map<std::string, Limits> users;
  std::map<std::string, Limits> groups;
};

// A site's prolog, epilog or health check. An empty path means that there is none.
struct HookConfig {
  std::string path;
  int64_t timeout_ms = 60'000;
};

struct ControllerConfig {
  // HOST:PORT. With port 0 the kernel chooses. Once it is ready, rankctld writes the real address
  // to STATE_DIR/address.
  std::string listen = "[::]:7460";
  std::string state_dir = "/var/lib/rankctld";
  TlsFiles tls{"/etc/rankd/tls/authority.pem", "/etc/rankd/tls/controller.pem",
               "/etc/rankd/tls/controller.key"};
  // A personal controller serves only its own uid, and does not tell the certificates' roles apart.
  bool personal = false;
  bool allow_root = false;
  int64_t silence_limit_ms = 30'000;
  // An ended job is forgotten once it is past either limit.
  int64_t history_days = 30;
  int64_t history_jobs = 100'000;
  // HOST:PORT, or empty for no metrics.
  std::string metrics_listen;
  // How many of the cluster's events a resource manager can fall behind by.
  int64_t history_events = 100'000;
  // A connection string for PostgreSQL, or empty for SQLite in the state folder.
  std::string database;
  // How long a standby waits for a controller that has fallen silent.
  int64_t takeover_ms = 5000;
  bool allocations_only = false;
  // Empty for none.
  std::string accounting_file;
  LimitsConfig limits;
  std::string log_level = "info";
  // The file that these settings were loaded from.
  std::string file;
};

struct NodeConfig {
  // The node's name. load_node_config() defaults it to the short host name.
  std::string name;
  // HOST:PORT of the controller, and of each standby.
  std::vector<std::string> controllers;
  // HOST:PORT for the other nodes' daemons. With port 0 the kernel chooses.
  std::string listen = "[::]:7461";
  // The host that other nodes connect to. Empty is the address that the controller sees.
  std::string advertise;
  std::string socket = kSystemSocket;
  std::string state_dir = "/var/lib/rankd";
  TlsFiles tls{"/etc/rankd/tls/authority.pem", "/etc/rankd/tls/node.pem",
               "/etc/rankd/tls/node.key"};
  // A personal daemon serves only its own uid.
  bool personal = false;
  // Whether jobs may run here. It is false on a login node.
  bool offer_cores = true;
  // Set for each of several nodes on one machine, which all offer the same cores.
  bool simulated = false;
  // An hwloc XML file to offer in place of this machine's topology. Ranks are then not bound.
  std::string topology;
  // The delegated cgroup for jobs, or empty for none.
  std::string cgroup;
  // The memory that jobs may have in all. Unset is the machine's, less a reserve for the system.
  std::optional<int64_t> memory_bytes;
  // What a job without a memory limit gets for each core. Unset is an even share of the above, and
  // 0 is no limit.
  std::optional<int64_t> memory_per_core_bytes;
  // The most processes and threads that a job may have for each core. Unset is an even share of
  // half of what the kernel allows.
  std::optional<int64_t> processes_per_core;
  // The most output that is kept for one detached job, and for how long after its end.
  int64_t spool_limit_bytes = int64_t{1} << 30;
  int64_t spool_days = 7;
  // The most output that is kept for one user's jobs, and for all jobs. Unset, each limit is a
  // fraction of the room that is left on the disk.
  std::optional<int64_t> spool_user_limit_bytes;
  std::optional<int64_t> spool_total_limit_bytes;
  // The resource limits that ranks take from their submitter. The others are the daemon's own.
  // "memlock" is left out because RDMA fails under the small limit that login nodes have.
  std::vector<std::string> propagate_limits = {"as",     "core",  "cpu", "data", "fsize",
                                               "nofile", "nproc", "rss", "stack"};
  HookConfig prolog;
  HookConfig epilog;
  HookConfig health_check;
  int64_t health_check_interval_ms = 300'000;
  // The name of a file in /etc/pam.d, or empty for none.
  std::string pam_service;
  std::string log_level = "info";
  // The file that these settings were loaded from.
  std::string file;
};

// Every path in the result is absolute: a relative one starts at the file's folder. An unknown key
// or a bad value is an error that names the line.
Result<ControllerConfig> load_controller_config(const std::string& path);
Result<NodeConfig> load_node_config(const std::string& path);

// The keys in which two configurations differ.
struct ConfigChanges {
  std::vector<std::string_view> adopted;
  std::vector<std::string_view> need_restart;
};

// Copies from `fresh` to `running` the keys that can change without a restart. No other member is
// written, so other threads may go on reading the other members.
ConfigChanges adopt_changes(ControllerConfig& running, ControllerConfig fresh);
ConfigChanges adopt_changes(NodeConfig& running, NodeConfig fresh);

// The text of a file that loads as `config`. Keys that have their default are left out.
std::string to_toml(const ControllerConfig& config);
std::string to_toml(const NodeConfig& config);

}  // namespace rankd
