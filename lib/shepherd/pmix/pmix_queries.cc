// The upcall behind PMIx_Query_info: namespaces, process tables, process sets and hosts.
#include "lib/shepherd/pmix/pmix_queries.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "lib/shepherd/pmix/pmix_host.h"
#include "lib/shepherd/pmix/pmix_remote_ranks.h"

namespace rankd {
namespace {

// What servers of release 5 and later ask for PMIx_Resolve_peers and PMIx_Resolve_nodes.
constexpr const char* kResolvePeers = "pmix.qry.peers";
constexpr const char* kResolveNodes = "pmix.qry.node";

// The keys that a caller asks for, with their qualifiers.
struct Query {
  google::protobuf::RepeatedPtrField<std::string> keys;
  std::string name_space;
  std::string process_set;
  std::string host;
};

void add_process_table(const char* key, const std::string& name_space, const wire::Answer& answer,
                       PmixInfo& results) {
  const JobMap& map = pmix_host->engine->map();
  const bool only_here = std::string_view(key) == PMIX_QUERY_LOCAL_PROC_TABLE;
  std::vector<ProcessRow> rows;
  for (const v1::RankStatus& rank : answer.ranks()) {
    if (only_here && rank.host() != map.hosts[map.launch.node()]) continue;
    rows.push_back({rank.rank(), rank.host(), answer.programs(static_cast<int>(rank.app())),
                    rank.start().pid(),
                    rank.has_end() ? std::optional(rank.end().code()) : std::nullopt});
  }
  add_process_rows(key, name_space, rows, results);
}

// The MPI library adds the sets of the world and of the rank itself.
Result<> add_process_sets(const std::string& key, const std::string& chosen, PmixInfo& results) {
  const JobMap& map = pmix_host->engine->map();
  const std::map<std::string, RankSet> sets = map.process_sets();
  if (key == PMIX_QUERY_NUM_PSETS) {
    const size_t count = sets.size();
    results.add(key.c_str(), &count, PMIX_SIZE);
  } else if (key == PMIX_QUERY_PSET_NAMES) {
    results.add_text(key.c_str(), fmt::to_string(fmt::join(std::views::keys(sets), ",")));
  } else {
    const auto found = sets.find(chosen);
    if (found == sets.end()) return fail_as(ErrorKind::kNotFound, "there is no such process set");
    std::vector<pmix_proc_t> members;
    for (const Rank rank : found->second)
      members.push_back(make_proc(map.launch.name_space(), rank.value));
    results.add_procs(key.c_str(), std::move(members));
  }
  return {};
}

// A key that rankd does not know adds nothing.
Result<PmixInfo> answer_query(const Query& query, const wire::Answer& answer) {
  const JobMap& map = pmix_host->engine->map();
  const bool is_of_this_job = query.name_space == map.launch.name_space();
  PmixInfo results;
  for (const std::string& key : query.keys) {
    if (key == PMIX_QUERY_NAMESPACES) {
      results.add_text(key.c_str(), fmt::to_string(fmt::join(answer.name_spaces(), ",")));
    } else if (key == PMIX_QUERY_PROC_TABLE || key == PMIX_QUERY_LOCAL_PROC_TABLE) {
      add_process_table(key.c_str(), query.name_space, answer, results);
    } else if (key == PMIX_QUERY_NUM_PSETS || key == PMIX_QUERY_PSET_NAMES ||
               key == PMIX_QUERY_PSET_MEMBERSHIP) {
      RANKD_TRY(add_process_sets(key, query.process_set, results));
    } else if (key == kResolvePeers && is_of_this_job && !has_pmix_map(map)) {
      results.add_procs(kResolvePeers, procs_on_host(map, query.host));
    } else if (key == kResolveNodes && is_of_this_job && !has_pmix_map(map)) {
      results.add_text(kResolveNodes, fmt::to_string(fmt::join(map.hosts, ",")));
    }
  }
  return results;
}

void complete_query(pmix_info_cbfunc_t done, void* context, const Query& query,
                    const Result<wire::Answer>& answer) {
  Result<PmixInfo> results = answer ? answer_query(query, *answer) : Failure(answer.error());
  const pmix_status_t status =
      results ? status_of_query(*results, query.keys.size()) : status_of(results);
  complete_with_infos(done, context, status, results ? *std::move(results) : PmixInfo());
}

pmix_status_t handle_query(pmix_proc_t* proc, pmix_query_t* queries, size_t count,
                           pmix_info_cbfunc_t done, void* context) {
  Query query;
  for (const pmix_query_t& one : std::span(queries, count)) {
    add_words(one.keys, query.keys);
    const InfoSpan qualifiers(one.qualifiers, one.nqual);
    query.name_space = find_text(qualifiers, PMIX_NSPACE).value_or(query.name_space);
    query.process_set = find_text(qualifiers, PMIX_PSET_NAME).value_or(query.process_set);
    query.host = find_text(qualifiers, PMIX_HOSTNAME).value_or(query.host);
  }
  if (query.name_space.empty()) query.name_space = proc->nspace;
  const auto asks_for = [&](const char* key) { return std::ranges::count(query.keys, key) > 0; };
  const bool needs_table = asks_for(PMIX_QUERY_PROC_TABLE) || asks_for(PMIX_QUERY_LOCAL_PROC_TABLE);
  const bool needs_controller = needs_table || asks_for(PMIX_QUERY_NAMESPACES);
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    if (needs_controller) {
      engine.survey(rank, needs_table ? query.name_space : "",
                    std::bind_front(complete_query, done, context, query));
    } else {
      complete_query(done, context, query, wire::Answer());
    }
  });
}

}  // namespace

void add_process_rows(const std::string& key, const std::string& name_space,
                      std::span<const ProcessRow> rows, PmixInfo& results) {
  std::vector<pmix_proc_info_t> infos;
  for (const ProcessRow& row : rows) {
    const pmix_proc_state_t alive =
        row.pid != 0 ? PMIX_PROC_STATE_RUNNING : PMIX_PROC_STATE_PREPPED;
    // The casts are safe: PMIx only copies the strings.
    infos.push_back({make_proc(name_space, row.rank), const_cast<char*>(row.host.c_str()),
                     const_cast<char*>(row.executable.c_str()), static_cast<pid_t>(row.pid),
                     row.exit_code.value_or(0),
                     row.exit_code ? pmix_proc_state_t{PMIX_PROC_STATE_TERMINATED} : alive});
  }
  const pmix_data_array_t table{PMIX_PROC_INFO, infos.size(), infos.data()};
  results.add(key.c_str(), &table, PMIX_DATA_ARRAY);
}

pmix_status_t status_of_query(const PmixInfo& results, size_t key_count) {
  if (results.size() >= key_count) return PMIX_SUCCESS;
  return results.size() == 0 ? PMIX_ERR_NOT_SUPPORTED : PMIX_ERR_PARTIAL_SUCCESS;
}

void add_query_upcall(pmix_server_module_t& upcalls) { upcalls.query = handle_query; }

}  // namespace rankd
