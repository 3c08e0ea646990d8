// The upcalls that exchange data between ranks. Within a job they go over its tree, and between
// jobs through the controller.
#include "daemon/shepherd/pmix_host.h"

namespace rankd {
namespace {

static_assert(kFetchUnreachable == PMIX_ERR_UNREACH && kFetchTooLarge == PMIX_ERR_OUT_OF_RESOURCE);

using Done = std::function<void(pmix_status_t, std::string data)>;

// Lends `data` to PMIx until it says that it is done with it.
Done lend_to(pmix_modex_cbfunc_t done, void* context) {
  return [=](pmix_status_t status, std::string data) {
    auto* lent = new std::string(std::move(data));
    done(
        status, lent->empty() ? nullptr : lent->data(), lent->size(), context,
        [](void* given) { delete static_cast<std::string*>(given); }, lent);
  };
}

// Nothing if one is not a rank of this job.
std::optional<RankSet> own_members(ProcSpan procs) {
  const JobMap& map = *the_host->map;
  RankSet members;
  for (const pmix_proc_t& proc : procs) {
    if (map.launch.name_space() != proc.nspace) return std::nullopt;
    if (proc.rank == PMIX_RANK_WILDCARD) {
      members = map.all_ranks();
    } else if (proc.rank < map.size()) {
      members.insert(Rank(proc.rank));
    } else {
      return std::nullopt;
    }
  }
  return members;
}

wire::Ask make_meeting(const std::string& purpose, ProcSpan procs, std::string data) {
  wire::Ask ask;
  ask.mutable_meet()->set_purpose(purpose);
  add_members(procs, *ask.mutable_meet()->mutable_members());
  ask.mutable_meet()->set_data(std::move(data));
  return ask;
}

pmix_status_t gather(const std::string& purpose, ProcSpan procs, std::string data, Done done) {
  std::optional<RankSet> members = own_members(procs);
  if (!members) {
    the_host->ask(make_meeting(purpose, procs, std::move(data)),
                  [done = std::move(done)](pmix_status_t status, const wire::Answer& answer) {
                    done(status, answer.data());
                  });
    return PMIX_SUCCESS;
  }
  const auto open =
      std::make_shared<PmixHost::OpenCollective>(*std::move(members), std::move(done));
  the_host->loop.post([purpose, open, data = std::move(data)] {
    if (open->members.intersects(the_host->dead)) {
      open->done(PMIX_ERR_PROC_TERM_WO_SYNC, {});
      return;
    }
    the_host->collectives.push_back(open);
    the_host->wireup->fence(purpose, open->members, data, [open](std::optional<std::string> all) {
      if (the_host->collectives.remove(open) == 0) return;
      const pmix_status_t status = all ? PMIX_SUCCESS : PMIX_ERR_PROC_TERM_WO_SYNC;
      open->done(status, std::move(all).value_or(""));
    });
  });
  return PMIX_SUCCESS;
}

pmix_status_t fence(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*infos*/,
                    size_t /*info_count*/, char* data, size_t size, pmix_modex_cbfunc_t done,
                    void* context) {
  std::string ours(data, size);
  free(data);
  return gather("fence", {procs, count}, std::move(ours), lend_to(done, context));
}

// Connecting and disconnecting are barriers, from which each job learns of the others.
pmix_status_t connect(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*infos*/,
                      size_t /*info_count*/, pmix_op_cbfunc_t done, void* context) {
  return gather("connect", {procs, count}, {},
                [=](pmix_status_t status, const std::string& /*data*/) { done(status, context); });
}

pmix_status_t direct_modex(const pmix_proc_t* proc, const pmix_info_t* /*infos*/, size_t /*count*/,
                           pmix_modex_cbfunc_t done, void* context) {
  const JobMap& map = *the_host->map;
  const Done lend = lend_to(done, context);
  if (map.launch.name_space() != proc->nspace) {
    wire::Ask ask;
    ask.mutable_fetch()->mutable_process()->set_name_space(proc->nspace);
    ask.mutable_fetch()->mutable_process()->set_rank(proc->rank);
    the_host->ask(std::move(ask), [lend](pmix_status_t status, const wire::Answer& answer) {
      lend(status == PMIX_SUCCESS ? answer.status() : status, answer.data());
    });
    return PMIX_SUCCESS;
  }
  // Whatever there is to know of this job as a whole, the server already has.
  if (proc->rank >= map.size()) return PMIX_ERR_NOT_FOUND;
  the_host->loop.post([lend, rank = Rank(proc->rank)] { the_host->wireup->fetch(rank, lend); });
  return PMIX_SUCCESS;
}

// A group needs a context id that no other has, and only the controller can give that.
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
  std::vector<pmix_proc_t> members(procs, procs + count);
  the_host->ask(make_meeting(purpose, members, std::move(endpoints)),
                [=](pmix_status_t status, const wire::Answer& answer) mutable {
                  PmixInfo results;
                  // From release 5, a client learns who is in its group only from this.
                  const pmix_data_array_t list{PMIX_PROC, members.size(), members.data()};
                  results.add(PMIX_GROUP_MEMBERSHIP, &list, PMIX_DATA_ARRAY);
                  const size_t id = answer.number();
                  if (wants_id) results.add(PMIX_GROUP_CONTEXT_ID, &id, PMIX_SIZE);
                  std::string all = answer.data();
                  const pmix_byte_object_t bytes{all.data(), all.size()};
                  if (!all.empty()) results.add(PMIX_GROUP_ENDPT_DATA, &bytes, PMIX_BYTE_OBJECT);
                  complete_with_infos(done, context, status, std::move(results));
                });
  return PMIX_SUCCESS;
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
