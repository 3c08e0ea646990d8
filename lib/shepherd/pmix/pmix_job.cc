#include "lib/shepherd/pmix/pmix_job.h"

#include <fmt/ranges.h>
#include <hwloc.h>
#include <pmix_server.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <memory>

#include "lib/base/os/files.h"
#include "lib/model/formats/layout_words.h"
#include "lib/shepherd/pmix/pmix_remote_ranks.h"

namespace rankd {
namespace {

// Each rank that is described costs 6 KiB on every node.
constexpr uint32_t kMostRanksDescribed = 2048;

using CText = std::unique_ptr<char, decltype([](char* text) { free(text); })>;

bool is_wide(const JobMap& map) { return map.size() > kMostRanksDescribed; }

// Open MPI has this folder removed as soon as one rank finalizes, when the others still need their
// shared-memory files. So it cannot be the scratch folder itself.
std::string session_folder(const JobMap& map) { return map.launch.scratch() + "/session"; }

std::string rank_folder(const JobMap& map, uint32_t rank) {
  return fmt::format("{}/{}", session_folder(map), rank);
}

void append_item(std::string& list, std::string_view item, char separator) {
  if (!list.empty()) list += separator;
  list += item;
}

Result<> add_maps(const JobMap& map, PmixInfo& job) {
  std::vector<std::string> ranks_of_node(map.hosts.size());
  for (uint32_t rank = 0; rank < map.size(); ++rank) {
    append_item(ranks_of_node[map.node_of[rank]], std::to_string(rank), ',');
  }
  std::string hosts;
  std::string ranks;
  for (size_t node = 0; node < map.hosts.size(); ++node) {
    append_item(hosts, map.hosts[node], ',');
    append_item(ranks, ranks_of_node[node], ';');
  }
  char* rank_map = nullptr;
  const pmix_status_t status = PMIx_generate_ppn(ranks.c_str(), &rank_map);
  const CText owned_ranks(rank_map);
  if (status != PMIX_SUCCESS) {
    return fail_as(ErrorKind::kSystem, "PMIx cannot encode the job's map: {}",
                   PMIx_Error_string(status));
  }
  // As a plain list, because PMIx_generate_regex() overruns its stack on a name of 57 letters.
  job.add_text(PMIX_NODE_MAP, hosts);
  job.add(PMIX_PROC_MAP, rank_map, PMIX_REGEX);

  if (map.local_size() > 0 && !is_wide(map)) {
    job.add_text(PMIX_NODE_LIST, hosts);
    job.add_text(PMIX_ALLOCATED_NODELIST, hosts);
  }
  return {};
}

void add_own_node(const JobMap& map, PmixInfo& job) {
  std::vector<pmix_proc_t> local_procs;
  for (const uint32_t rank : map.launch.node_plan().ranks())
    local_procs.push_back(make_proc(map.launch.name_space(), rank));
  PmixInfo node;
  node.add_text(PMIX_HOSTNAME, map.hosts[map.launch.node()]);
  node.add_u32(PMIX_NODEID, map.launch.node());
  node.add_u32(PMIX_NODE_SIZE, map.local_size());
  node.add_u32(PMIX_LOCAL_SIZE, map.local_size());
  node.add_rank(PMIX_LOCALLDR, map.rank(0).value);
  node.add_text(PMIX_LOCAL_PEERS, fmt::to_string(fmt::join(map.launch.node_plan().ranks(), ",")));
  node.add_procs(PMIX_LOCAL_PROCS, std::move(local_procs));
  // Open MPI 5 yields the CPU whenever this key exists, even if its value is false.
  if (map.launch.node_plan().crowded()) node.add_flag(PMIX_NODE_OVERSUBSCRIBED, true);
  job.add_list(PMIX_NODE_INFO_ARRAY, std::move(node));
}

// Clients ask for these keys with their own rank as well as with the wildcard.
void add_parent(const JobMap& map, PmixInfo& infos) {
  if (!map.launch.has_spawner()) return;
  const pmix_proc_t parent =
      make_proc(map.launch.spawner().name_space(), map.launch.spawner().rank());
  infos.add_flag(PMIX_SPAWNED, true);
  infos.add(PMIX_PARENT_ID, &parent, PMIX_PROC);
}

// A PMIx session is a submitted job with all that it spawns. Call this first, because the server
// files the session's other keys under the id that it knows by then. The server passes the id
// itself on to clients only if it is inside a list.
void add_session(const wire::Launch& launch, PmixInfo& job) {
  const uint32_t session = launch.root_job() != 0 ? launch.root_job() : launch.job();
  job.add_u32(PMIX_SESSION_ID, session);
  PmixInfo for_clients;
  for_clients.add_u32(PMIX_SESSION_ID, session);
  job.add_list(PMIX_JOB_INFO_ARRAY, std::move(for_clients));
}

// Adds the keys that apply only to the job whose ranks this server serves.
Result<> add_own_job_keys(const JobMap& map, PmixInfo& job) {
  const wire::Launch& launch = map.launch;
  for (const uint32_t rank : launch.node_plan().ranks())
    RANKD_TRY(make_directories(rank_folder(map, rank), 0700));
  job.add_text(PMIX_TMPDIR, session_folder(map));
  job.add_text(PMIX_NSDIR, session_folder(map));
  job.add_flag(PMIX_TDIR_RMCLEAN, true);
  job.add_text(PMIX_SERVER_NSPACE, server_name_space());
  job.add_rank(PMIX_SERVER_RANK, 0);
  if (launch.spec().hold() == v1::HOLD_IN_INIT)
    job.add_rank(PMIX_DEBUG_STOP_IN_INIT, PMIX_RANK_WILDCARD);
  const LayoutWords words = describe_layout(launch.spec().placement().layout());
  job.add_text(PMIX_MAPBY, words.map_by);
  job.add_text(PMIX_RANKBY, words.rank_by);
  job.add_text(PMIX_BINDTO, words.bind_to);
  if (const std::string mapping = process_mapping(launch.layout()); !mapping.empty())
    job.add_text(PMIX_ANL_MAP, mapping);
  return {};
}

// The program's working directory. Empty if it differs from rank to rank, or the program is another
// job's.
std::string directory_of(const v1::JobSpec& spec, const v1::App& app) {
  if (spec.expand() && app.directory().contains("%{")) return {};
  if (app.directory().empty()) return spec.directory();
  return std::filesystem::path(spec.directory()) / app.directory();
}

void add_apps(const JobMap& map, PmixInfo& job) {
  uint32_t leader = 0;
  for (int number = 0; number < map.launch.layout().app_sizes_size(); ++number) {
    const uint32_t size = map.launch.layout().app_sizes(number);
    const v1::App& program = map.launch.spec().apps(number);
    std::string command;
    for (const std::string& word : program.argv()) append_item(command, word, ' ');
    PmixInfo app;
    app.add_u32(PMIX_APPNUM, number);
    app.add_u32(PMIX_APP_SIZE, size);
    app.add_rank(PMIX_APPLDR, leader);
    app.add_text(PMIX_APP_ARGV, command);
    if (const std::string wdir = directory_of(map.launch.spec(), program); !wdir.empty())
      app.add_text(PMIX_WDIR, wdir);
    job.add_list(PMIX_APP_INFO_ARRAY, std::move(app));
    leader += size;
  }
}

// Which caches, cores and packages a binding touches. MPI splits communicators by it.
struct Locality {
  std::string levels;
  std::string cpus;
};

Locality locality_of(const v1::Binding& binding) {
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bitmap(hwloc_bitmap_alloc(),
                                                                             hwloc_bitmap_free);
  hwloc_bitmap_list_sscanf(bitmap.get(), binding.cpus().c_str());
  std::string source = "hwloc";
  const pmix_cpuset_t cpus{source.data(), bitmap.get()};
  char* levels = nullptr;
  PMIx_server_generate_locality_string(&cpus, &levels);
  const CText owned(levels);
  return {levels == nullptr ? "" : levels, source + ":" + binding.cpus()};
}

void add_ranks(const JobMap& map, bool has_map, PmixInfo& job) {
  const bool only_local = !has_map || is_wide(map);
  std::vector<Locality> localities;
  for (const v1::Binding& binding : map.launch.bindings()) {
    localities.push_back(map.launch.synthetic_topology() ? Locality() : locality_of(binding));
  }
  std::vector<uint32_t> dealt(map.hosts.size());
  // The count of ranks so far, keyed by the first of a locality's levels, which names its packages.
  std::map<std::string, uint16_t> dealt_to_package;
  uint32_t rank = 0;
  for (uint32_t app = 0; const uint32_t app_size : map.launch.layout().app_sizes()) {
    const v1::App& program = map.launch.spec().apps(static_cast<int>(app));
    const std::string directory = directory_of(map.launch.spec(), program);
    for (uint32_t app_rank = 0; app_rank < app_size; ++app_rank, ++rank) {
      const uint32_t node = map.node_of[rank];
      const uint32_t local = dealt[node]++;
      const bool is_local = map.local_size() > 0 && node == map.launch.node();
      // A client's PMIx_Init fails unless the server can look the last rank up.
      const bool stands_for_map = !has_map && rank + 1 == map.size();
      if (only_local && !is_local && !stands_for_map) continue;
      PmixInfo process;
      process.add_rank(PMIX_RANK, rank);
      process.add_rank(PMIX_GLOBAL_RANK, rank);
      process.add_u32(PMIX_APPNUM, app);
      process.add_rank(PMIX_APP_RANK, app_rank);
      process.add_u32(PMIX_NODEID, node);
      process.add_u16(PMIX_LOCAL_RANK, local);
      process.add_u16(PMIX_NODE_RANK, local);
      if (!program.process_sets().empty())
        process.add_text(PMIX_PSET_NAME, program.process_sets(0));
      if (is_local || stands_for_map) process.add_text(PMIX_HOSTNAME, map.hosts[node]);
      if (is_local) {
        const Locality& locality =
            localities[map.launch.node_plan().bindings(static_cast<int>(local))];
        if (!locality.levels.empty()) {
          process.add_text(PMIX_LOCALITY_STRING, locality.levels);
          process.add_text(PMIX_CPUSET, locality.cpus);
        }
        process.add_u16(PMIX_PACKAGE_RANK,
                        dealt_to_package[locality.levels.substr(0, locality.levels.find(':'))]++);
        if (!directory.empty()) process.add_text(PMIX_WDIR, directory);
        process.add_text(PMIX_PROCDIR, rank_folder(map, rank));
        process.add_u32(PMIX_REINCARNATION, 0);
        add_parent(map, process);
      }
      job.add_list(PMIX_PROC_INFO_ARRAY, std::move(process));
    }
    ++app;
  }
}

}  // namespace

std::string server_name_space() { return fmt::format("rankd-server-{}", getpid()); }

Result<std::vector<PmixInfo>> describe_job(const JobMap& map) {
  PmixInfo job;
  if (map.local_size() > 0) add_session(map.launch, job);
  job.add_text(PMIX_JOBID, std::to_string(map.launch.job()));
  job.add_u32(PMIX_JOB_SIZE, map.size());
  job.add_u32(PMIX_UNIV_SIZE, map.universe_size());
  job.add_u32(PMIX_MAX_PROCS, map.universe_size());
  job.add_u32(PMIX_NUM_NODES, map.hosts.size());
  job.add_u32(PMIX_JOB_NUM_APPS, map.launch.layout().app_sizes_size());
  job.add_rank(PMIX_NPROC_OFFSET, 0);
  if (map.local_size() > 0) RANKD_TRY(add_own_job_keys(map, job));
  add_parent(map, job);
  const bool has_map = has_pmix_map(map);
  if (has_map) RANKD_TRY(add_maps(map, job));
  if (map.local_size() > 0) add_own_node(map, job);
  add_apps(map, job);
  std::vector<PmixInfo> parts;
  parts.push_back(std::move(job));
  // PMIx works out each rank's host and local rank from the maps, but only in a part that describes
  // no rank.
  if (has_map && is_wide(map) && map.local_size() > 0) parts.emplace_back();
  add_ranks(map, has_map, parts.back());
  return parts;
}

}  // namespace rankd
