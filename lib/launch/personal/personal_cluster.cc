#include "lib/launch/personal/personal_cluster.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <ranges>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_list.h"
#include "lib/client/cluster_client.h"
#include "lib/client/tether_files.h"
#include "lib/launch/personal/daemon_process.h"
#include "lib/launch/personal/home_host.h"
#include "lib/launch/personal/tethered_nodes.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/tree/starter_processes.h"
#include "lib/model/topology/topology.h"
#include "lib/net/certs/certificate_folder.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

constexpr int64_t kRegisterLimitMs = 30'000;
// A little over a job's default grace period.
constexpr int64_t kCancelLimitMs = 12'000;
constexpr int64_t kDaemonGraceMs = 10'000;
constexpr int64_t kLeftoverGraceMs = 2'000;
constexpr const char* kAnyLoopbackPort = "127.0.0.1:0";

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string node_name(uint32_t number) { return fmt::format("n{}", number); }

int64_t to_milliseconds(double seconds) { return std::llround(seconds * 1000); }

// A file with a word on each line. It has no words if it is missing.
std::vector<std::string> read_words(const std::string& path) {
  const std::string text = read_file(path).value_or("");
  if (text.empty()) return {};
  const std::vector<std::string_view> words = split(text, '\n');
  return {words.begin(), words.end()};
}

Result<> write_words(const std::string& path, const std::vector<std::string>& words) {
  return replace_file(path, fmt::format("{}", fmt::join(words, "\n")));
}

// What the variables say, which counts only for a new cluster.
Result<HostAccess> access_from_variables() {
  const Environment caller = Environment::of_this_process();
  const PortRange ports = RANKD_TRY(
      within(kPortRangeVariable, PortRange::parse(caller.get(kPortRangeVariable).value_or(""))));
  return HostAccess{.ports = ports.to_string(),
                    .interfaces = std::string(caller.get(kInterfacesVariable).value_or("")),
                    .interfaces_source = kInterfacesVariable};
}

Result<HostAccess> overridden(HostAccess base, const HostAccess& options) {
  if (!options.ports.empty())
    base.ports = RANKD_TRY(within("--port-range", PortRange::parse(options.ports))).to_string();
  if (!options.interfaces.empty()) {
    base.interfaces = options.interfaces;
    base.interfaces_source = "--iface";
  }
  if (!options.prefix.empty()) base.prefix = options.prefix;
  return base;
}

// rankctld is given a port that is free now, since its configuration cannot name a range.
Result<std::string> controller_listen_address(const HostAccess& access) {
  const PortRange ports = RANKD_TRY(PortRange::parse(access.ports));
  const Fd trial = ports.allows_any() ? Fd() : RANKD_TRY(reserve_port(ports));
  return fmt::format("[::]:{}", local_port(trial));
}

// A cluster's folder, locked so that two commands never start the same daemon. lock() fails on any
// host but the one where the daemons run.
class PersonalCluster {
 public:
  static Result<PersonalCluster> lock(const std::string& folder, Notice notice);

  bool exists() const { return path_exists(controller().config()); }
  // The number of local nodes.
  uint32_t size() const;
  bool has_hosts() const { return path_exists(tethers() + "/hosts"); }

  Result<> create(const ClusterShape& shape) const;
  Result<> check_unchanged(const ClusterShape& shape) const;
  // Starts whatever is missing of the controller and `nodes` nodes. Gives the number started.
  Result<size_t> start(uint32_t nodes) const;
  // The same for real hosts, including new ones that `shape` adds. Gives a line for the user.
  Result<std::string> start_hosts(const ClusterShape& shape) const;
  Result<> end_jobs() const;
  Result<> dismantle() const;

  const std::string& folder() const { return folder_; }

 private:
  DaemonFiles controller() const { return {"rankctld", folder_}; }
  DaemonFiles node(uint32_t number) const { return {"rankd", folder_ + "/" + node_name(number)}; }
  std::vector<DaemonFiles> daemons(uint32_t nodes) const;
  std::string controller_state() const { return folder_ + "/controller"; }
  std::string node_state(uint32_t number) const { return node(number).folder + "/state"; }
  std::string tethers() const { return tethers_folder(folder_); }
  Result<std::vector<std::string>> hosts() const {
    return expand_host_list(trim(RANKD_TRY(read_file(tethers() + "/hosts"))));
  }
  Result<HostAccess> kept_access() const;
  std::string topology_copy() const { return folder_ + "/topology.xml"; }
  Result<CertificateFolder> certificates() const {
    return CertificateFolder::open(folder_ + "/certs");
  }

  Result<> check_is_here() const;
  void forget_other_nodes(const ClusterShape& shape) const;
  Result<size_t> start_tethers(const HostSurvey& survey, const std::vector<std::string>& rsh,
                               const HostAccess& access) const;
  Result<> start_controller() const;
  Result<> add_nodes(uint32_t first, uint32_t last) const;
  // `log_of` gives the path of the log for an index in `names`.
  Result<> await_nodes(const std::vector<std::string>& names, int64_t limit_ms,
                       const std::function<std::string(size_t)>& log_of) const;

  std::string folder_;
  Notice notice_;
  Fd lock_;
};

Result<PersonalCluster> PersonalCluster::lock(const std::string& folder, Notice notice) {
  PersonalCluster cluster;
  cluster.notice_ = std::move(notice);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) {
    return fail_as(ErrorKind::kDenied, "{} belongs to another user", folder);
  }
  cluster.lock_ = RANKD_TRY(open_file(folder + "/rankctl.lock", O_RDWR | O_CREAT | O_NOFOLLOW));
  if (flock(cluster.lock_.get(), LOCK_EX) != 0) return fail_errno("cannot lock {}", folder);
  cluster.folder_ = std::filesystem::canonical(folder);
  if (to_valid_utf8(cluster.folder_) != cluster.folder_) {
    return fail("the path of {} is not UTF-8, so no configuration file can name it", folder);
  }
  RANKD_TRY(cluster.check_is_here());
  return cluster;
}

Result<> PersonalCluster::check_is_here() const {
  RANKD_TRY(check_home_host(folder_));
  std::vector<DaemonState> states{{controller(), controller_state()}};
  for (uint32_t number = 1; path_exists(node_state(number)); ++number) {
    states.push_back({node(number), node_state(number)});
  }
  return check_no_hidden_daemon(states);
}

Result<HostAccess> PersonalCluster::kept_access() const {
  HostAccess kept;
  for (const std::string& word : read_words(tethers() + "/access")) RANKD_TRY(kept.set(word));
  return kept;
}

uint32_t PersonalCluster::size() const {
  uint32_t nodes = 0;
  while (path_exists(node(nodes + 1).config())) ++nodes;
  return nodes;
}

std::vector<DaemonFiles> PersonalCluster::daemons(uint32_t nodes) const {
  std::vector<DaemonFiles> all{controller()};
  for (uint32_t number = 1; number <= nodes; ++number) all.push_back(node(number));
  return all;
}

// A controller never forgets a node, and would wait for those that the new cluster lacks.
void PersonalCluster::forget_other_nodes(const ClusterShape& shape) const {
  const bool had_hosts = path_exists(tethers());
  if (!had_hosts && !path_exists(node_state(shape.hosts ? 1 : shape.local_nodes.value_or(1) + 1))) {
    return;
  }
  notice_(fmt::format("the last cluster in {} had {}; starting a new history", folder_,
                      had_hosts || shape.hosts ? "its own nodes" : "more nodes"));
  remove_tree(tethers());
  remove_tree(controller_state());
  for (uint32_t number = 1; path_exists(node_state(number)); ++number) {
    remove_tree(node_state(number));
  }
}

Result<> PersonalCluster::create(const ClusterShape& shape) const {
  if (shape.topology) {
    // A copy, so that a restart does not depend on the original.
    const std::string xml = RANKD_TRY(read_file(*shape.topology));
    RANKD_TRY(within(*shape.topology, Topology::from_xml(xml)));
    RANKD_TRY(replace_file(topology_copy(), xml));
  }
  forget_other_nodes(shape);
  std::string address = kAnyLoopbackPort;
  if (shape.hosts) {
    const HostAccess chosen =
        RANKD_TRY(overridden(RANKD_TRY(access_from_variables()), shape.access));
    address = RANKD_TRY(controller_listen_address(chosen));
    RANKD_TRY(make_directories(tethers(), 0700));
    RANKD_TRY(replace_file(tethers() + "/hosts", *shape.hosts));
    RANKD_TRY(write_words(tethers() + "/access", chosen.to_words()));
  }
  ControllerConfig config{
      .listen = address, .state_dir = controller_state(), .personal = true, .allow_root = true};
  if (shape.silence_limit_seconds) {
    config.silence_limit_ms = to_milliseconds(*shape.silence_limit_seconds);
  }
  const CertificateFolder issuer = RANKD_TRY(certificates());
  const auto keep = CertificateFolder::IfPresent::kKeep;
  config.tls = RANKD_TRY(
      issuer.issue({CertificateRole::kController, "localhost", {"localhost", "127.0.0.1"}},
                   kPersonalDays, keep));
  // For the owner's own programs that call the gRPC API.
  RANKD_TRY(issuer.issue({CertificateRole::kResourceManager, "owner"}, kPersonalDays, keep));
  RANKD_TRY(make_directories(config.state_dir, 0700));
  return replace_file(controller().config(), to_toml(config));
}

Result<> PersonalCluster::check_unchanged(const ClusterShape& shape) const {
  const auto differs = [&](std::string_view what) {
    return fail_as(ErrorKind::kConflict,
                   "the cluster in {0} has {1}; to change that, first run: rankctl down --dir {0}",
                   folder_, what);
  };
  if (has_hosts() && shape.local_nodes) return differs("real hosts");
  if (shape.hosts) {
    if (!has_hosts()) return differs("local nodes");
    const std::vector<std::string> wanted = RANKD_TRY(expand_host_list(*shape.hosts));
    for (const std::string& host : RANKD_TRY(hosts())) {
      if (std::ranges::count(wanted, host) == 0) return differs("the host " + host);
    }
  }
  const HostAccess kept = RANKD_TRY(kept_access());
  const HostAccess asked = RANKD_TRY(overridden(kept, shape.access));
  if (asked.ports != kept.ports) return differs("another range of ports");
  if (asked.interfaces != kept.interfaces) return differs("other interfaces");
  if (shape.local_nodes.value_or(size()) < size()) return differs(fmt::format("{} nodes", size()));
  if (shape.topology &&
      RANKD_TRY(read_file(*shape.topology)) != read_file(topology_copy()).value_or("")) {
    return differs("another topology");
  }
  const ControllerConfig config = RANKD_TRY(load_controller_config(controller().config()));
  if (shape.silence_limit_seconds &&
      to_milliseconds(*shape.silence_limit_seconds) != config.silence_limit_ms) {
    return differs("another silence limit");
  }
  return {};
}

Result<size_t> PersonalCluster::start(uint32_t nodes) const {
  const std::vector<DaemonFiles> all = daemons(nodes);
  const std::map<std::string, Process> alive = find_daemons(all);
  std::vector<DaemonFiles> missing_nodes;
  for (const DaemonFiles& files : all) {
    if (const auto found = alive.find(files.config()); found != alive.end()) {
      RANKD_TRY(replace_file(files.pid_file(), fmt::format("{}\n", found->second.pid)));
    } else if (files.config() == controller().config()) {
      RANKD_TRY(start_controller());
    } else {
      missing_nodes.push_back(files);
    }
  }
  if (nodes == 0) return all.size() - alive.size();
  RANKD_TRY(add_nodes(size() + 1, nodes));
  RANKD_TRY(start_daemons(folder_, missing_nodes));
  std::vector<std::string> names;
  for (uint32_t number = 1; number <= nodes; ++number) names.push_back(node_name(number));
  RANKD_TRY(await_nodes(names, kRegisterLimitMs, [&](size_t at) { return all[at + 1].log(); }));
  return all.size() - alive.size();
}

Result<size_t> PersonalCluster::start_tethers(const HostSurvey& survey,
                                              const std::vector<std::string>& rsh,
                                              const HostAccess& access) const {
  const std::chrono::milliseconds limit = RANKD_TRY(start_timeout());
  const size_t controllers = RANKD_TRY(start(0));
  NewTethers added;
  const size_t started = RANKD_TRY(added.start(folder_, survey, rsh, access, notice_));
  std::vector<std::string> names = survey.remote;
  names.insert(names.begin(), survey.local);
  RANKD_TRY(await_nodes(names, limit.count(),
                        [&](size_t at) { return starter_log(tethers(), names[at]); }));
  added.keep();
  return controllers + started;
}

Result<std::string> PersonalCluster::start_hosts(const ClusterShape& shape) const {
  const std::vector<std::string> names =
      RANKD_TRY(shape.hosts ? expand_host_list(*shape.hosts) : hosts());
  const HostAccess chosen = RANKD_TRY(overridden(RANKD_TRY(kept_access()), shape.access));
  HostSurvey survey = RANKD_TRY(survey_hosts(names, chosen));
  if (survey.local_is_listed && path_exists(personal_socket(folder_)) &&
      !RANKD_TRY(survey_hosts(RANKD_TRY(hosts()))).local_is_listed) {
    return fail_as(ErrorKind::kConflict, "to add this host, first run: rankctl down --dir {}",
                   folder_);
  }
  const std::vector<std::string> rsh =
      shape.rsh.empty() ? read_words(tethers() + "/rsh") : shape.rsh;
  include_this_host_in_step(rsh, survey);
  const size_t started = RANKD_TRY(start_tethers(survey, rsh, chosen));
  RANKD_TRY(replace_file(tethers() + "/hosts", compress_host_list(names)));
  RANKD_TRY(write_words(tethers() + "/rsh", rsh));
  RANKD_TRY(write_words(tethers() + "/access", chosen.to_words()));
  return fmt::format("started {} of {} daemons; {} {} up", started, survey.remote.size() + 2,
                     compress_host_list(names), names.size() == 1 ? "is" : "are");
}

Result<> PersonalCluster::start_controller() const {
  RANKD_TRY(start_daemons(folder_, std::vector{controller()}));
  ControllerConfig config = RANKD_TRY(load_controller_config(controller().config()));
  if (!config.listen.ends_with(":0")) return {};
  // The nodes are told this port, so the controller must come back on it.
  config.listen = trim(RANKD_TRY(read_file(config.state_dir + "/address")));
  return replace_file(controller().config(), to_toml(config));
}

Result<> PersonalCluster::add_nodes(uint32_t first, uint32_t last) const {
  const CertificateFolder issuer = RANKD_TRY(certificates());
  NodeConfig config{.listen = kAnyLoopbackPort, .personal = true, .simulated = true};
  config.controllers.push_back(RANKD_TRY(load_controller_config(controller().config())).listen);
  if (path_exists(topology_copy())) config.topology = topology_copy();
  for (uint32_t number = first; number <= last; ++number) {
    const DaemonFiles files = node(number);
    config.name = node_name(number);
    config.socket = personal_socket(number == 1 ? folder_ : files.folder);
    config.state_dir = node_state(number);
    config.tls = RANKD_TRY(issuer.issue({CertificateRole::kNode, config.name}, kPersonalDays,
                                        CertificateFolder::IfPresent::kKeep));
    RANKD_TRY(make_directories(files.folder, 0700));
    RANKD_TRY(make_directories(config.state_dir, 0700));
    RANKD_TRY(replace_file(files.config(), to_toml(config)));
  }
  return {};
}

// Nodes that outlived the controller register again in their own time, and tell only the
// controller.
Result<> PersonalCluster::await_nodes(const std::vector<std::string>& names, int64_t limit_ms,
                                      const std::function<std::string(size_t)>& log_of) const {
  ClusterClient client(personal_socket(folder_));
  Deadline deadline(limit_ms);
  while (true) {
    const Result<v1::ListNodesResponse> listing = client.list_nodes();
    if (!listing && listing.error().kind == ErrorKind::kUnavailable && deadline.back_off())
      continue;
    if (!listing) return Failure(listing.error());
    std::set<std::string> up;
    for (const v1::Node& listed : listing->nodes()) {
      if (listed.state() == v1::NODE_STATE_UP) up.insert(listed.name());
    }
    size_t absent = 0;
    while (absent < names.size() && up.contains(names[absent])) ++absent;
    if (absent == names.size()) return {};
    if (deadline.back_off()) continue;
    return fail_as(ErrorKind::kUnavailable, "{} is running but has not joined the cluster; see {}",
                   names[absent], log_of(absent));
  }
}

// Cancels jobs, also those that arrive meanwhile, until none is left or the time is up.
Result<> cancel_all(ClusterClient& client, bool force) {
  std::set<uint64_t> cancelled;
  for (Deadline deadline(kCancelLimitMs); deadline.back_off();) {
    const std::vector<v1::JobSummary> jobs = RANKD_TRY(client.list_jobs(true));
    if (jobs.empty()) return {};
    for (const v1::JobSummary& job : jobs) {
      if (!cancelled.insert(job.job()).second) continue;
      wire::Request request;
      request.mutable_cancel_job()->set_job(job.job());
      request.mutable_cancel_job()->set_force(force);
      // Any other refusal means that the job has just ended.
      const Result<wire::Reply> reply = client.call(request);
      if (!reply && reply.error().kind == ErrorKind::kUnavailable) return Failure(reply.error());
    }
  }
  return fail_as(ErrorKind::kBusy, "some jobs did not end");
}

Result<> PersonalCluster::end_jobs() const {
  for (const auto& [config, daemon] : find_daemons(daemons(size()))) {
    signal_pidfd(daemon.pidfd, SIGCONT);
  }
  // Jobs outlive their daemons, and only the daemons can end them in good order.
  RANKD_TRY(start(size()));
  if (has_hosts()) {
    // A host that has lost its tether has no job left, so only this host's tether is needed.
    HostSurvey survey = RANKD_TRY(survey_hosts(RANKD_TRY(hosts())));
    survey.remote.clear();
    RANKD_TRY(start_tethers(survey, {}, RANKD_TRY(kept_access())));
  }
  ClusterClient client(personal_socket(folder_));
  const Result<> gently = cancel_all(client, false);
  return gently || gently.error().kind != ErrorKind::kBusy ? gently : cancel_all(client, true);
}

Result<> PersonalCluster::dismantle() const {
  release_tethers(folder_);
  const std::vector<DaemonFiles> all = daemons(size());
  const std::vector<Process> members = find_cluster_processes(folder_);
  std::vector<Process> alive;
  for (auto& [config, daemon] : find_daemons(all)) alive.push_back(std::move(daemon));
  RANKD_TRY(end_processes(alive, SIGTERM, kDaemonGraceMs));
  RANKD_TRY(end_processes(members, SIGTERM, kLeftoverGraceMs));
  RANKD_TRY(end_processes(find_cluster_processes(folder_), SIGKILL, 0));
  unlink(topology_copy().c_str());
  for (const char* name : {"/hosts", "/access"}) unlink((tethers() + name).c_str());
  // The controller's files go last, so that an interrupted run can be repeated.
  for (const DaemonFiles& files : std::views::reverse(all)) {
    unlink(personal_socket(files.folder).c_str());
    unlink(files.pid_file().c_str());
    unlink(files.config().c_str());
  }
  forget_home_host(folder_);
  return {};
}

// A folder that already holds something else may be shared on purpose, so its mode is left alone.
Result<> make_private(const std::string& folder) {
  RANKD_TRY(make_directories(folder, 0700));
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) return fail_errno("cannot use {}", folder);
  if (status.st_uid == geteuid() && list_directory(folder).empty()) {
    if (chmod(folder.c_str(), 0700) != 0) return fail_errno("cannot make {} private", folder);
  } else if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail_as(ErrorKind::kDenied, "others may write to {}; choose a folder of your own",
                   folder);
  }
  return {};
}

// Gives a line for the user.
Result<std::string> start_shape(const PersonalCluster& cluster, const ClusterShape& shape) {
  RANKD_TRY(record_home_host(cluster.folder()));
  RANKD_TRY(cluster.exists() ? cluster.check_unchanged(shape) : cluster.create(shape));
  if (cluster.has_hosts()) return cluster.start_hosts(shape);
  const uint32_t nodes = shape.local_nodes.value_or(std::max(cluster.size(), 1U));
  const size_t started = RANKD_TRY(cluster.start(nodes));
  return fmt::format("started {} of {} daemons; {} up", started, nodes + 1,
                     nodes == 1 ? "n1 is" : fmt::format("n1 to n{} are", nodes));
}

}  // namespace

std::string personal_socket(const std::string& folder) { return folder + "/rankd.sock"; }

Result<ClusterUp> bring_up(const std::string& folder, const ClusterShape& shape,
                           const Notice& notice) {
  if (!path_exists(DaemonFiles{"rankctld", folder}.config())) {
    if (!shape.local_nodes && !shape.hosts) {
      return fail("{} holds no cluster; pass --local N or --host LIST to make one", folder);
    }
    RANKD_TRY(make_private(folder));
  }
  const PersonalCluster cluster = RANKD_TRY(PersonalCluster::lock(folder, notice));
  const bool is_new = !cluster.exists();
  const Result<std::string> started = start_shape(cluster, shape);
  if (!started) {
    if (is_new) RANKD_TRY(cluster.dismantle());
    return Failure(started.error());
  }
  return ClusterUp{*started, personal_socket(cluster.folder())};
}

Result<> bring_down(const std::string& folder, const Notice& notice) {
  if (!path_exists(folder + "/rankctl.lock")) {
    return fail_as(ErrorKind::kNotFound, "{} holds no cluster", folder);
  }
  const PersonalCluster cluster = RANKD_TRY(PersonalCluster::lock(folder, notice));
  if (cluster.exists()) {
    if (const Result<> ended = cluster.end_jobs(); !ended) {
      notice(fmt::format("{}; killing what is left", ended.error().message));
    }
  }
  return cluster.dismantle();
}

}  // namespace rankd
