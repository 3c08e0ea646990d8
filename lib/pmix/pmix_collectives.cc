// The upcalls that exchange data between ranks: fences, connects, direct modex and groups.
#include "lib/pmix/pmix_host.h"

namespace rankd {
namespace {

static_assert(kFetchNotFound == PMIX_ERR_NOT_FOUND && kFetchUnreachable == PMIX_ERR_UNREACH &&
              kFetchTooLarge == PMIX_ERR_OUT_OF_RESOURCE);

using Gathered = WireupEngine::Gathered;

// Lends `data` to PMIx until it says that it is done with it.
void complete_with_data(pmix_modex_cbfunc_t done, void* context, pmix_status_t status,
                        std::string data) {
  auto* lent = new std::string(std::move(data));
  done(
      status, lent->empty() ? nullptr : lent->data(), lent->size(), context,
      [](void* given) { delete static_cast<std::string*>(given); }, lent);
}

pmix_status_t fence(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*infos*/,
                    size_t /*info_count*/, char* data, size_t size, pmix_modex_cbfunc_t done,
                    void* context) {
  std::string ours(data, size);
  free(data);
  return pmix_host->post([=, members = to_process_set({procs, count}),
                          ours = std::move(ours)](WireupEngine& engine) mutable {
    engine.collective("fence", members, std::move(ours), [=](Result<Gathered> all) {
      complete_with_data(done, context, status_of(all), all ? std::move(all->data) : "");
    });
  });
}

// Connecting and disconnecting are barriers, from which each job learns of the others.
pmix_status_t connect(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*infos*/,
                      size_t /*info_count*/, pmix_op_cbfunc_t done, void* context) {
  return pmix_host->post([=, members = to_process_set({procs, count})](WireupEngine& engine) {
    engine.collective("connect", members, {},
                      [=](const Result<Gathered>& all) { done(status_of(all), context); });
  });
}

pmix_status_t direct_modex(const pmix_proc_t* proc, const pmix_info_t* /*infos*/, size_t /*count*/,
                           pmix_modex_cbfunc_t done, void* context) {
  // Whatever there is to know of this job as a whole, the server already has.
  const JobMap& map = pmix_host->engine->map();
  if (map.launch.name_space() == proc->nspace && proc->rank >= map.size()) {
    return PMIX_ERR_NOT_FOUND;
  }
  wire::Process process;
  process.set_name_space(proc->nspace);
  process.set_rank(proc->rank);
  return pmix_host->post([=](WireupEngine& engine) {
    engine.fetch(process, [=](Result<WireupEngine::Fetched> fetched) {
      const pmix_status_t status = fetched ? fetched->status : status_of(fetched);
      complete_with_data(done, context, status, fetched ? std::move(fetched->data) : "");
    });
  });
}

PmixInfo describe_group(std::vector<pmix_proc_t> members, Gathered all, bool wants_id) {
  PmixInfo results;
  // From release 5, a client learns who is in its group only from this.
  const pmix_data_array_t list{PMIX_PROC, members.size(), members.data()};
  results.add(PMIX_GROUP_MEMBERSHIP, &list, PMIX_DATA_ARRAY);
  const size_t id = all.context_id;
  if (wants_id) results.add(PMIX_GROUP_CONTEXT_ID, &id, PMIX_SIZE);
  const pmix_byte_object_t bytes{all.data.data(), all.data.size()};
  if (!all.data.empty()) results.add(PMIX_GROUP_ENDPT_DATA, &bytes, PMIX_BYTE_OBJECT);
  return results;
}

pmix_status_t group(pmix_group_operation_t operation, char* name, const pmix_proc_t* procs,
                    size_t count, const pmix_info_t* infos, size_t info_count,
                    pmix_info_cbfunc_t done, void* context) {
  if (count == 0) return PMIX_ERR_NOT_SUPPORTED;
  const InfoSpan directives(infos, info_count);
  const bool wants_id = find_number(directives, PMIX_GROUP_ASSIGN_CONTEXT_ID).value_or(0) != 0;
  std::string endpoints;
  if (const pmix_value_t* value = find_value(directives, PMIX_GROUP_ENDPT_DATA);
      value != nullptr && value->type == PMIX_BYTE_OBJECT) {
    endpoints.assign(value->data.bo.bytes, value->data.bo.size);
  }
  const std::string purpose = fmt::format("group {} {}", static_cast<int>(operation), name);
  const std::vector<pmix_proc_t> members(procs, procs + count);
  return pmix_host->post([=](WireupEngine& engine) {
    engine.group(purpose, to_process_set(members), endpoints, [=](const Result<Gathered>& all) {
      complete_with_infos(done, context, status_of(all),
                          describe_group(members, all.value_or(Gathered()), wants_id));
    });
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
