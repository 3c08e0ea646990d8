// The upcalls that exchange data between ranks: fences, connects, direct modex and groups.
#include <algorithm>
#include <array>
#include <memory>

#include "lib/base/core/text.h"
#include "lib/shepherd/pmix/pmix_host.h"
#include "lib/shepherd/pmix/pmix_remote_ranks.h"
#include "lib/shepherd/pmix/pmix_sockets.h"

namespace rankd {
namespace {

static_assert(kFetchNotFound == PMIX_ERR_NOT_FOUND && kFetchUnreachable == PMIX_ERR_UNREACH &&
              kFetchTooLarge == PMIX_ERR_OUT_OF_RESOURCE && kFetchTimedOut == PMIX_ERR_TIMEOUT);

using Gathered = WireupEngine::Gathered;

// Completes an upcall with `data`, which stays alive until PMIx releases it. The upcall's context
// is finished at that point too.
void complete_with_data(pmix_modex_cbfunc_t done, void* context, pmix_status_t status,
                        std::string data, std::function<void()> on_release = nullptr) {
  struct Lent {
    std::string data;
    std::function<void()> on_release;
  };
  auto* lent = new Lent{std::move(data), std::move(on_release)};
  const pmix_release_cbfunc_t release = [](void* given) {
    const std::unique_ptr<Lent> owned(static_cast<Lent*>(given));
    if (owned->on_release) owned->on_release();
  };
  done(status, lent->data.empty() ? nullptr : lent->data.data(), lent->data.size(), context,
       release, lent);
}

// The server does not wait for a member whose connection it has lost. It reports the loss in the
// status of a fence that was open at the time, but silently leaves the member out of later fences
// of the whole job. This function runs on PMIx's thread, and returns a check for the loop to run.
auto check_for_lost_member(InfoSpan infos) {
  const pmix_value_t* status = find_value(infos, PMIX_LOCAL_COLLECTIVE_STATUS);
  const bool lost_meanwhile = status != nullptr && status->data.status != PMIX_SUCCESS;
  return [lost_meanwhile, open = count_open_clients()](const WireupEngine& engine,
                                                       const ProcessSet& members) {
    const auto ours = members.find(engine.map().launch.name_space());
    const bool is_whole_job = ours != members.end() && !ours->second;
    return (lost_meanwhile || is_whole_job) && open < engine.phases().count_connected();
  };
}

pmix_status_t fence(const pmix_proc_t* procs, size_t count, const pmix_info_t* infos,
                    size_t info_count, char* data, size_t size, pmix_modex_cbfunc_t done,
                    void* context) {
  std::string ours(data, size);
  free(data);
  const auto complete = [=](Result<Gathered> all) {
    complete_with_data(done, context, status_of(all), all ? std::move(all->data) : "");
  };
  return pmix_host->post(
      [=, members = to_process_set({procs, count}), ours = std::move(ours),
       timeout_s = find_timeout({infos, info_count}),
       has_lost_member = check_for_lost_member({infos, info_count})](WireupEngine& engine) mutable {
        if (has_lost_member(engine, members)) {
          engine.hold_collective("fence", members, complete, timeout_s);
          return;
        }
        // If the whole job is on this node, the server already has all the data.
        if (engine.map().hosts.size() == 1 && members.size() == 1) ours.clear();
        engine.collective("fence", members, std::move(ours), complete, timeout_s);
      });
}

// Connecting and disconnecting are barriers, from which each job learns of the others.
pmix_status_t connect(const pmix_proc_t* procs, size_t count, const pmix_info_t* infos,
                      size_t info_count, pmix_op_cbfunc_t done, void* context) {
  const auto complete = [=](const Result<Gathered>& all) { done(status_of(all), context); };
  return pmix_host->post([=, members = to_process_set({procs, count}),
                          timeout_s = find_timeout({infos, info_count})](WireupEngine& engine) {
    engine.collective("connect", members, {}, complete, timeout_s);
  });
}

// Whether it is worth waiting for a key. No rank commits the standard's own keys. Open MPI commits
// its components' keys all at once, and asks for keys that a peer with other hardware will never
// have.
bool may_come_later(std::string_view key) {
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"pmix", "opal.", "btl.", "mtl.", "pml."});
  return std::ranges::none_of(kPrefixes,
                              [&](std::string_view start) { return key.starts_with(start); });
}

pmix_status_t direct_modex(const pmix_proc_t* proc, const pmix_info_t* infos, size_t count,
                           pmix_modex_cbfunc_t done, void* context) {
  // The server already has all the job-level data of this job.
  const JobMap& map = pmix_host->engine->map();
  const bool is_ours = map.launch.name_space() == proc->nspace;
  if (is_ours && proc->rank >= map.size()) return PMIX_ERR_NOT_FOUND;
  // Ignore a repeated upcall. When a job is registered, the server repeats its open upcalls for
  // that job, but it frees the context at the first answer.
  if (!pmix_host->open_fetches.insert(context).second) return PMIX_SUCCESS;
  wire::Process process;
  process.set_name_space(proc->nspace);
  process.set_rank(proc->rank);
  wire::AwaitedKey awaited;
  awaited.set_timeout_s(find_timeout({infos, count}));
  const std::optional<std::string> key = find_text({infos, count}, PMIX_REQUIRED_KEY);
  if (key && may_come_later(*key)) awaited.set_key(*key);
  // Clients never ask for a rank's place alone, but they keep whatever comes with the rank's data,
  // so send the place along.
  const std::string place =
      is_ours && !has_pmix_map(map) ? pack_place_of(map, Rank(proc->rank)) : "";
  const auto complete = [=](Result<WireupEngine::Fetched> fetched) {
    const pmix_status_t status = fetched ? fetched->status : status_of(fetched);
    complete_with_data(done, context, status, fetched ? std::move(fetched->data) + place : "",
                       [context] { pmix_host->open_fetches.erase(context); });
  };
  return pmix_host->post([=](WireupEngine& engine) { engine.fetch(process, complete, awaited); });
}

PmixInfo describe_group(std::vector<pmix_proc_t> members, Gathered all, bool wants_id) {
  PmixInfo results;
  // From release 5, a client learns its group's members only from this key.
  results.add_procs(PMIX_GROUP_MEMBERSHIP, std::move(members));
  const size_t id = all.context_id;
  if (wants_id) results.add(PMIX_GROUP_CONTEXT_ID, &id, PMIX_SIZE);
  const pmix_byte_object_t bytes{all.data.data(), all.data.size()};
  if (!all.data.empty()) results.add(PMIX_GROUP_ENDPT_DATA, &bytes, PMIX_BYTE_OBJECT);
  return results;
}

// Release 4.2.4 changed the reply to a group's construction. A later client fails on the old reply
// without saying why, and the server cannot tell a client's release, so warn once.
void warn_of_old_groups(const WireupEngine& engine) {
  static bool has_looked = false;
  if (std::exchange(has_looked, true)) return;
  const std::string version(split_words(PMIx_Get_version()).at(1));
  if (!version.starts_with("4.2.") || version >= "4.2.4") return;
  engine.log(
      engine.map().rank(0), v1::STREAM_STDERR,
      fmt::format("rankd: this host's PMIx server is OpenPMIx {}, with which MPI Sessions fail "
                  "if the program has a later one; rankd needs OpenPMIx 5.0 or later for them\n",
                  version));
}

pmix_status_t group(pmix_group_operation_t operation, char* name, const pmix_proc_t* procs,
                    size_t count, const pmix_info_t* infos, size_t info_count,
                    pmix_info_cbfunc_t done, void* context) {
  if (count == 0) return PMIX_ERR_NOT_SUPPORTED;
  const InfoSpan directives(infos, info_count);
  // Every member is on this node and has arrived. Given any other answer, OpenPMIx 5.0 makes this
  // upcall a second time, and frees the context twice.
  if (operation == PMIX_GROUP_DESTRUCT && find_number(directives, PMIX_GROUP_LOCAL_ONLY) == 1)
    return PMIX_OPERATION_SUCCEEDED;
  const bool wants_id = find_number(directives, PMIX_GROUP_ASSIGN_CONTEXT_ID).value_or(0) != 0;
  std::string endpoints;
  if (const pmix_value_t* value = find_value(directives, PMIX_GROUP_ENDPT_DATA);
      value != nullptr && value->type == PMIX_BYTE_OBJECT) {
    endpoints.assign(value->data.bo.bytes, value->data.bo.size);
  }
  const std::string purpose = fmt::format("group {} {}", static_cast<int>(operation), name);
  const std::vector<pmix_proc_t> members(procs, procs + count);
  const auto complete = [=](const Result<Gathered>& all) {
    complete_with_infos(done, context, status_of(all),
                        describe_group(members, all.value_or(Gathered()), wants_id));
  };
  // Open MPI's groups can be recognized by the information that they carry about their members.
  const bool is_for_mpi = find_value(directives, PMIX_GROUP_INFO) != nullptr;
  return pmix_host->post([=, timeout_s = find_timeout(directives)](WireupEngine& engine) {
    if (is_for_mpi) warn_of_old_groups(engine);
    engine.group(purpose, to_process_set(members), endpoints, complete, timeout_s);
  });
}

}  // namespace

void add_collective_upcalls(pmix_server_module_t& upcalls) {
  upcalls.fence_nb = fence;
  upcalls.connect = connect;
  upcalls.disconnect = connect;
  upcalls.direct_modex = direct_modex;
  upcalls.group = group;
}

}  // namespace rankd
