#include "lib/shepherd/pmix/pmix_server.h"

#include <fcntl.h>
#include <pmix_server.h>
#include <unistd.h>

#include <filesystem>
#include <span>

#include "lib/base/os/clock.h"
#include "lib/base/os/loopback.h"
#include "lib/model/job/exit_status.h"
#include "lib/shepherd/pmix/pmix_fence_replies.h"
#include "lib/shepherd/pmix/pmix_host.h"
#include "lib/shepherd/pmix/pmix_job.h"
#include "lib/shepherd/pmix/pmix_library.h"
#include "lib/shepherd/pmix/pmix_shared_rank.h"

namespace rankd {
namespace {

constexpr int kReservedFds = 16;

// Runs `work` on the loop, and then tells PMIx.
pmix_status_t post(pmix_op_cbfunc_t done, void* context, std::function<void(WireupEngine&)> work) {
  return pmix_host->post([done, context, work = std::move(work)](WireupEngine& engine) {
    work(engine);
    if (done != nullptr) done(PMIX_SUCCESS, context);
  });
}

pmix_status_t on_connected(const pmix_proc_t* proc, void* /*object*/, pmix_info_t* /*info*/,
                           size_t /*count*/, pmix_op_cbfunc_t done, void* context) {
  return post(done, context,
              [rank = Rank(proc->rank)](WireupEngine& engine) { engine.connected(rank); });
}

// The server notes that the client has finalized only after it has sent the answer. If another
// thread answered, the client could close first and count as lost, and the rank's next program
// would hang.
pmix_status_t on_finalized(const pmix_proc_t* proc, void* /*object*/, pmix_op_cbfunc_t /*done*/,
                           void* /*context*/) {
  count_finalized_client();
  pmix_host->post([rank = Rank(proc->rank)](WireupEngine& engine) { engine.finalized(rank); });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_abort(const pmix_proc_t* proc, void* /*object*/, int code, const char* message,
                       pmix_proc_t* /*victims*/, size_t /*count*/, pmix_op_cbfunc_t done,
                       void* context) {
  // Open MPI says "N/A" where it has nothing to say.
  const std::string text = message == nullptr || message == std::string_view("N/A") ? "" : message;
  // Leave this abort unanswered, so that the rank stays until the shepherd kills it a moment later.
  // That gives a wrapper script around the dead peer time to exit with its own status before the
  // job is stopped.
  if (is_abort_for_lost_peer(code, text)) done = nullptr;
  return post(done, context,
              [=, rank = Rank(proc->rank), time_ns = monotonic_ns()](WireupEngine& engine) {
                engine.aborted(rank, code, text, time_ns);
              });
}

pmix_proc_t own_proc(Rank rank) {
  return make_proc(pmix_host->engine->map().launch.name_space(), rank.value);
}

void read_data(Rank rank, Exchange::FetchDone done) {
  const auto on_data = [](pmix_status_t status, char* data, size_t size, void* context) {
    const std::unique_ptr<Exchange::FetchDone> answer(static_cast<Exchange::FetchDone*>(context));
    pmix_host->loop.post(
        [answer = std::move(*answer), status, copy = std::string(data, size)]() mutable {
          answer(status, std::move(copy));
        });
  };
  const pmix_proc_t proc = own_proc(rank);
  auto* context = new Exchange::FetchDone(std::move(done));
  const pmix_status_t status = PMIx_server_dmodex_request(&proc, on_data, context);
  if (status != PMIX_SUCCESS) on_data(status, nullptr, 0, context);
}

void announce_deaths(const RankSet& dead) {
  for (const Rank rank : dead) {
    const pmix_proc_t proc = own_proc(rank);
    PmixInfo infos;
    infos.add(PMIX_EVENT_AFFECTED_PROC, &proc, PMIX_PROC);
    raise_event(PMIX_ERR_PROC_TERM_WO_SYNC, proc, std::move(infos));
  }
}

// Releases the clients that were told to stop in PMIx_Init.
void announce_release() {
  PmixInfo infos;
  infos.add_flag(PMIX_EVENT_NON_DEFAULT, true);
  raise_event(PMIX_DEBUGGER_RELEASE, make_proc(server_name_space(), 0), std::move(infos));
}

void pass_on_event(const wire::RankRequest::Event& event) {
  const wire::Process& source = event.source();
  const bool is_ours = source.name_space() == pmix_host->engine->map().launch.name_space();
  if (event.range() == PMIX_RANGE_NAMESPACE && !is_ours) return;
  raise_event(event.code(), make_proc(source.name_space(), source.rank()),
              unpack_infos(event.info()));
}

// There is no need to wait: the server works in order, so it has the job before our next call.
void register_other_job(const JobMap& map) {
  Result<std::vector<PmixInfo>> described = describe_job(map);
  if (!described) return;
  for (PmixInfo& part : pmix_host->other_jobs.emplace_back(*std::move(described))) {
    PMIx_server_register_nspace(
        make_proc(map.launch.name_space(), 0).nspace, 0, part.data(), part.size(),
        [](pmix_status_t, void*) {}, nullptr);
  }
}

}  // namespace

PmixServer::PmixServer(Loop& loop, Settings settings)
    : loop_(loop), settings_(std::move(settings)), can_wait_(can_foresee_pmix_variables()) {
  for (int count = 0; count < kReservedFds; ++count)
    reserved_fds_.emplace_back(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
}

Result<> PmixServer::start() {
  if (!started_) started_ = start_library();
  return *started_;
}

Result<> PmixServer::start_library() {
  const std::string& folder = settings_.folder;
  HwlocMachine machine = RANKD_TRY(settings_.find_machine());
  pmix_host = new PmixHost{loop_};
  prepare_pmix_library(folder);

  PmixInfo info;
  info.add_text(PMIX_HOSTNAME, settings_.host);
  info.add_text(PMIX_SERVER_NSPACE, server_name_space());
  info.add_rank(PMIX_SERVER_RANK, 0);
  info.add_text(PMIX_SERVER_TMPDIR, folder);
  info.add_text(PMIX_SYSTEM_TMPDIR, folder);
  info.add_flag(PMIX_SERVER_SHARE_TOPOLOGY, true);
  std::string source = "hwloc";
  pmix_topology_t topology{source.data(), machine.release()};
  // Pass the topology by reference, as the server goes on using this very object.
  pmix_info_t lent{PMIX_TOPOLOGY2};
  lent.value.type = PMIX_TOPO;
  lent.value.data.topo = &topology;
  std::vector<pmix_info_t> settings(info.data(), info.data() + info.size());
  settings.push_back(lent);

  pmix_server_module_t upcalls{};
  upcalls.client_connected2 = on_connected;
  upcalls.client_finalized = on_finalized;
  upcalls.abort = on_abort;
  add_collective_upcalls(upcalls);
  add_request_upcalls(upcalls);
  add_spawn_upcall(upcalls);
  add_query_upcall(upcalls);

  reserved_fds_.clear();
  const std::set<uint16_t> own_ports = find_listening_ports();
  RANKD_TRY(start_pmix_server(upcalls, settings));
  RANKD_TRY(repair_failed_fences());
  socket_ = RANKD_TRY(ServerSocket::find(own_ports));
  return check_guard(*socket_);
}

Result<PmixVariables> PmixServer::serve(WireupEngine& engine,
                                        std::function<void(const Error&)> on_failure) {
  engine_ = &engine;
  on_failure_ = std::move(on_failure);
  let_clients_share_a_rank(is_lone_task(engine.map()));
  engine.attach(
      {.read_data =
           [this](Rank rank, Exchange::FetchDone done) {
             when_ready(
                 [rank, done = std::move(done)]() mutable { read_data(rank, std::move(done)); });
           },
       .on_deaths = [this](const RankSet& dead) { when_ready([dead] { announce_deaths(dead); }); },
       .on_event =
           [this](const wire::RankRequest::Event& event) {
             if (get_ready()) pass_on_event(event);
           },
       .on_other_job =
           [this](const JobMap& other) {
             if (get_ready()) register_other_job(other);
           }});
  if (engine.map().launch.spec().hold() == v1::HOLD_IN_INIT)
    engine.when_released([this] { when_ready(announce_release); });

  if (!can_wait_) {
    registered_ = register_job();
    RANKD_TRY(*registered_);
    return ask_for_pmix_variables(engine.map());
  }
  LoopbackListener listener = RANKD_TRY(listen_on_loopback());
  port_ = listener.port;
  acceptor_.emplace(loop_, std::move(listener.socket),
                    std::bind_front(&PmixServer::handle_client, this));
  return foresee_pmix_variables(engine.map(), settings_.folder, port_);
}

void PmixServer::forget_job() {
  acceptor_.reset();
  until_ready_.clear();
  scratch_of_ranks_.clear();
  engine_ = nullptr;
}

void PmixServer::handle_client(Fd client) {
  if (!is_from_our_user(client.get()) || !get_ready()) return;
  if (const Result<> taken = socket_->hand_over(std::move(client)); !taken)
    on_failure_(taken.error());
}

bool PmixServer::get_ready() {
  if (registered_) return registered_->has_value();
  registered_ = register_job();
  if (!*registered_) {
    on_failure_(registered_->error());
    return false;
  }
  for (Task& task : std::exchange(until_ready_, {})) task();
  return true;
}

void PmixServer::when_ready(Task task) {
  if (!registered_) {
    until_ready_.push_back(std::move(task));
  } else if (*registered_) {
    task();
  }
}

Result<> PmixServer::register_job() {
  RANKD_TRY(start());
  pmix_host->engine = engine_;
  const JobMap& map = engine_->map();
  std::vector<PmixInfo> parts = RANKD_TRY(describe_job(map));
  // Open MPI 5 crashes if it cannot open the shared topology. The server adds its own path of the
  // file to the first part, and a later part replaces it.
  constexpr const char* kTopology = "/hwloc.sm";
  if (std::error_code not_shared;
      !scratch_of_ranks_.empty() &&
      std::filesystem::copy_file(settings_.folder + kTopology, map.launch.scratch() + kTopology,
                                 not_shared)) {
    parts.emplace_back().add_text(PMIX_HWLOC_SHMEM_FILE, scratch_of_ranks_ + kTopology);
  }
  pmix_proc_t proc = make_proc(map.launch.name_space(), PMIX_RANK_WILDCARD);
  for (PmixInfo& part : parts) {
    RANKD_TRY(
        check_pmix(PMIx_server_register_nspace(proc.nspace, static_cast<int>(map.local_size()),
                                               part.data(), part.size(), nullptr, nullptr),
                   "register the job with PMIx"));
  }
  for (uint32_t local = 0; local < map.local_size(); ++local) {
    proc.rank = map.rank(local).value;
    // The server works in order, so only the last call needs to wait.
    const pmix_op_cbfunc_t no_wait = [](pmix_status_t, void*) {};
    RANKD_TRY(check_pmix(
        PMIx_server_register_client(&proc, geteuid(), getegid(), nullptr,
                                    local + 1 < map.local_size() ? no_wait : nullptr, nullptr),
        "register a rank with PMIx"));
  }
  return {};
}

}  // namespace rankd
