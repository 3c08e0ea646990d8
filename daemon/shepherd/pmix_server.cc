#include "daemon/shepherd/pmix_server.h"

#include <hwloc.h>
#include <pmix_server.h>
#include <unistd.h>

#include <csignal>
#include <span>

#include "daemon/shepherd/pmix_job.h"
#include "lib/os/clock.h"

namespace rankd {
namespace {

// PMIx's upcalls carry no context.
PmixServer* the_server = nullptr;

Result<> check(pmix_status_t status, const char* what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return {};
  return fail_as(ErrorKind::kSystem, "cannot {}: {}", what, PMIx_Error_string(status));
}

pmix_proc_t make_proc(const std::string& name_space, pmix_rank_t rank) {
  pmix_proc_t proc{.rank = rank};
  name_space.copy(proc.nspace, PMIX_MAX_NSLEN);
  return proc;
}

// Lends `data` to PMIx until it says that it is done with it.
void complete(pmix_modex_cbfunc_t done, void* context, pmix_status_t status, std::string data) {
  auto* lent = new std::string(std::move(data));
  done(
      status, lent->empty() ? nullptr : lent->data(), lent->size(), context,
      [](void* given) { delete static_cast<std::string*>(given); }, lent);
}

}  // namespace

struct PmixUpcalls {
  // Runs `work` on the loop, and then tells PMIx.
  static pmix_status_t post(pmix_op_cbfunc_t done, void* context,
                            std::function<void(Wireup&)> work) {
    the_server->loop_.post([done, context, work = std::move(work)] {
      work(*the_server->wireup_);
      if (done != nullptr) done(PMIX_SUCCESS, context);
    });
    return PMIX_SUCCESS;
  }

  // Nothing if one is not a rank of this job. The map does not change once clients exist.
  static std::optional<RankSet> members_of(std::span<const pmix_proc_t> procs) {
    const JobMap& map = *the_server->map_;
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

  static pmix_status_t connected(const pmix_proc_t* proc, void* /*object*/, pmix_info_t* /*info*/,
                                 size_t /*count*/, pmix_op_cbfunc_t done, void* context) {
    return post(done, context, [rank = Rank(proc->rank)](Wireup& job) { job.connected(rank); });
  }

  static pmix_status_t finalized(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t done,
                                 void* context) {
    return post(done, context, [rank = Rank(proc->rank)](Wireup& job) { job.finalized(rank); });
  }

  static pmix_status_t abort(const pmix_proc_t* proc, void* /*object*/, int code,
                             const char* message, pmix_proc_t* /*victims*/, size_t /*count*/,
                             pmix_op_cbfunc_t done, void* context) {
    // Open MPI says "N/A" where it has nothing to say.
    const std::string text =
        message == nullptr || message == std::string_view("N/A") ? "" : message;
    return post(done, context, [=, rank = Rank(proc->rank), time_ns = monotonic_ns()](Wireup& job) {
      job.aborted(rank, code, text, time_ns);
    });
  }

  static pmix_status_t fence(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*info*/,
                             size_t /*info_count*/, char* data, size_t size,
                             pmix_modex_cbfunc_t done, void* context) {
    std::optional<RankSet> members = members_of({procs, count});
    if (!members) return PMIX_ERR_NOT_SUPPORTED;
    std::string ours(data, size);
    free(data);
    return post(nullptr, nullptr, [=, ours = std::move(ours)](Wireup& job) {
      job.fence("pmix", *members, ours,
                [=](std::string all) { complete(done, context, PMIX_SUCCESS, std::move(all)); });
    });
  }

  static pmix_status_t direct_modex(const pmix_proc_t* proc, const pmix_info_t* /*info*/,
                                    size_t /*count*/, pmix_modex_cbfunc_t done, void* context) {
    // Whatever there is to know of the job as a whole, this server already has.
    if (proc->rank == PMIX_RANK_WILDCARD || !members_of({proc, 1})) return PMIX_ERR_NOT_FOUND;
    return post(nullptr, nullptr, [=, rank = Rank(proc->rank)](Wireup& job) {
      job.fetch(rank, [=](int status, std::string data) {
        complete(done, context, status, std::move(data));
      });
    });
  }

  // Within one job, connecting and disconnecting are barriers.
  static pmix_status_t connect(const pmix_proc_t* procs, size_t count, const pmix_info_t* /*info*/,
                               size_t /*info_count*/, pmix_op_cbfunc_t done, void* context) {
    std::optional<RankSet> members = members_of({procs, count});
    if (!members) return PMIX_ERR_NOT_SUPPORTED;
    return post(nullptr, nullptr, [=](Wireup& job) {
      job.fence("connect", *members, {}, [=](const std::string&) { done(PMIX_SUCCESS, context); });
    });
  }

  // The server takes requests to remove a rank's files by itself, but only if this upcall exists.
  static pmix_status_t job_control(const pmix_proc_t* /*asker*/, const pmix_proc_t* /*targets*/,
                                   size_t /*count*/, const pmix_info_t* /*directives*/,
                                   size_t /*directive_count*/, pmix_info_cbfunc_t /*done*/,
                                   void* /*context*/) {
    return PMIX_ERR_NOT_SUPPORTED;
  }
};

Result<> PmixServer::start(const std::string& host, const std::string& folder) {
  the_server = this;
  // The plugins only add device names and displays, and take longer to load than all the rest.
  setenv("HWLOC_PLUGINS_PATH", "", 0);
  // The shared-memory stores leave files and locks behind a killed rank, and start no faster.
  setenv("PMIX_MCA_gds", "hash", 0);
  setenv("PMIX_MCA_psec", "native", 0);

  // Libraries choose a network card by its place in the topology.
  if (hwloc_topology_init(&topology_) != 0 ||
      hwloc_topology_set_io_types_filter(topology_, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0 ||
      hwloc_topology_set_flags(topology_, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
      hwloc_topology_load(topology_) != 0) {
    return fail_errno("cannot read this machine's topology");
  }
  PmixInfo info;
  info.add_text(PMIX_HOSTNAME, host);
  info.add_text(PMIX_SERVER_TMPDIR, folder);
  info.add_text(PMIX_SYSTEM_TMPDIR, folder);
  info.add_flag(PMIX_SERVER_SHARE_TOPOLOGY, true);
  std::string source = "hwloc";
  pmix_topology_t topology{source.data(), topology_};
  // By reference: the server goes on using this very topology.
  pmix_info_t lent{PMIX_TOPOLOGY2};
  lent.value.type = PMIX_TOPO;
  lent.value.data.topo = &topology;
  std::vector<pmix_info_t> settings(info.data(), info.data() + info.size());
  settings.push_back(lent);

  pmix_server_module_t upcalls{};
  upcalls.client_connected2 = PmixUpcalls::connected;
  upcalls.client_finalized = PmixUpcalls::finalized;
  upcalls.abort = PmixUpcalls::abort;
  upcalls.fence_nb = PmixUpcalls::fence;
  upcalls.direct_modex = PmixUpcalls::direct_modex;
  upcalls.connect = PmixUpcalls::connect;
  upcalls.disconnect = PmixUpcalls::connect;
  upcalls.job_control = PmixUpcalls::job_control;

  // Its threads inherit the mask, which leaves every signal to the loop.
  sigset_t all;
  sigset_t old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  const pmix_status_t status = PMIx_server_init(&upcalls, settings.data(), settings.size());
  pthread_sigmask(SIG_SETMASK, &old, nullptr);
  return check(status, "start the PMIx server");
}

Result<std::vector<std::vector<std::string>>> PmixServer::register_job(const JobMap& map,
                                                                       Wireup& wireup) {
  map_ = &map;
  wireup_ = &wireup;
  PmixInfo info = RANKD_TRY(describe_job(map));
  pmix_proc_t proc = make_proc(map.launch.name_space(), PMIX_RANK_WILDCARD);
  RANKD_TRY(check(PMIx_server_register_nspace(proc.nspace, static_cast<int>(map.local_size()),
                                              info.data(), info.size(), nullptr, nullptr),
                  "register the job with PMIx"));
  for (uint32_t local = 0; local < map.local_size(); ++local) {
    proc.rank = map.rank(local).value;
    // The server works in order, so only the last call needs to wait.
    const pmix_op_cbfunc_t no_wait = [](pmix_status_t, void*) {};
    RANKD_TRY(check(
        PMIx_server_register_client(&proc, geteuid(), getegid(), nullptr,
                                    local + 1 < map.local_size() ? no_wait : nullptr, nullptr),
        "register a rank with PMIx"));
  }
  std::vector<std::vector<std::string>> environments(map.local_size());
  for (uint32_t local = 0; local < map.local_size(); ++local) {
    proc.rank = map.rank(local).value;
    char** entries = nullptr;
    RANKD_TRY(check(PMIx_server_setup_fork(&proc, &entries), "prepare a rank for PMIx"));
    for (char** entry = entries; *entry != nullptr; ++entry) {
      environments[local].emplace_back(*entry);
      free(*entry);
    }
    free(static_cast<void*>(entries));
  }
  return environments;
}

void PmixServer::serve_fetch(Rank rank, Exchange::FetchDone done) {
  if (map_ == nullptr) {
    done(PMIX_ERR_NOT_FOUND, {});
    return;
  }
  const auto on_data = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<Exchange::FetchDone> answer(static_cast<Exchange::FetchDone*>(context));
    the_server->loop_.post(
        [answer = std::move(*answer), status, copy = std::string(data, size)]() mutable {
          answer(status, std::move(copy));
        });
  };
  const pmix_proc_t proc = make_proc(map_->launch.name_space(), rank.value);
  auto* context = new Exchange::FetchDone(std::move(done));
  const pmix_status_t status = PMIx_server_dmodex_request(&proc, on_data, context);
  if (status != PMIX_SUCCESS) on_data(status, nullptr, 0, context);
}

}  // namespace rankd
