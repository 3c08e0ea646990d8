#include "lib/node/supervise/node_runtime.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/preparation.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/repeated_fields.h"
#include "lib/node/supervise/job_cgroup.h"
#include "lib/node/supervise/shepherd_contract.h"
#include "lib/node/supervise/start_faults.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// A new spare would take CPU time from a job that is starting, so it waits this long, or until the
// job is over.
constexpr milliseconds kSpareDelay(500);
// A job is over once its last node has ended and its user has heard, so a wider one takes longer.
constexpr milliseconds kEndingPerNode(3);
constexpr milliseconds kLongestEnding(100);
// How long a daemon keeps the shepherds of earlier jobs. It then prefers a new one, which starts
// its PMIx server ahead of the job.
constexpr milliseconds kReuseTime(250);

std::string preload_folder(const ShepherdProcess& shepherd) {
  return shepherd.folder().path() + kUserSubfolder + "/files";
}

// Leaves in the spec the limits that the shepherd should set. Ranks inherit the others from here.
void choose_limits(const std::optional<std::vector<std::string>>& propagated, v1::JobSpec& spec) {
  const auto travels = [&](const std::string& name) {
    return propagated ? std::ranges::count(*propagated, name) > 0 : name != "memlock";
  };
  keep_if(*spec.mutable_limits(),
          [&](const v1::ResourceLimit& limit) { return travels(limit.name()); });
  // By default Slurm has given this very process the submitter's soft limit. The hard limit is
  // still the node's, and the shepherd lowers "unlimited" to that.
  if (!travels("memlock") && std::getenv("SLURM_JOB_ID") != nullptr) {
    v1::ResourceLimit& limit = *spec.add_limits();
    limit.set_name("memlock");
    limit.set_soft(UINT64_MAX);
  }
}

}  // namespace

NodeRuntime::NodeRuntime(Loop& loop, wire::NodeDescription description, Resources offered,
                         const Topology& topology, Settings settings, Callbacks callbacks,
                         std::unique_ptr<ShepherdProcess> spare)
    : loop_(loop),
      settings_(std::move(settings)),
      callbacks_(std::move(callbacks)),
      offered_(std::move(offered)),
      claims_(loop, settings_.rules.personal ? HostClaims::Manner::kYielding
                                             : HostClaims::Manner::kInsisting),
      preparations_(parts_for_preparations()),
      agent_(std::move(description), *this),
      deadline_(loop,
                [this] {
                  agent_.tick();
                  schedule();
                }),
      spare_timer_(loop, [this] { start_spare(); }),
      reuse_timer_(loop, [this] { replace_used_spares(); }),
      discard_timer_(loop, [this] {
        for (const auto& shepherd : std::exchange(forgotten_, {})) clean_up(shepherd->discard());
      }) {
  claims_.set_gpus(topology.gpu_devices());
  if (spare) keep_as_spare(std::move(spare));
}

NodeRuntime::~NodeRuntime() {
  for (const auto& spare : spares_) spare->discard()();
  for (const auto& shepherd : forgotten_) shepherd->discard()();
  if (is_daemon()) return;
  for (const auto& [job, shepherd] : shepherds_) {
    if (!live_jobs_.contains(job)) shepherd->discard()();
  }
}

// A user can make a clean-up slow, so rankd does it on a thread and keeps serving other users. The
// other hosts have one user, and may exit before a thread has finished.
void NodeRuntime::clean_up(Task blocking) const {
  if (is_daemon()) {
    run_on_own_thread(std::move(blocking));
  } else {
    blocking();
  }
}

std::vector<std::string> NodeRuntime::recover() {
  const ShepherdProcess::Options& options = settings_.shepherds;
  std::vector<std::string> problems;
  std::set<std::string> kept;
  // One deadline covers all shepherds, since a user can suspend any number of shepherds.
  const int64_t deadline_ns = now_ns() + 5 * kSecond;
  for (const std::string& name : list_directory(options.folder_root)) {
    const JobFolder folder(options.folder_root + "/" + name);
    auto shepherd = ShepherdProcess::adopt(loop_, folder, deadline_ns);
    if (!shepherd) {
      problems.push_back(shepherd.error().message);
      // The controller will give this job's cores to another job.
      ShepherdProcess::dismiss(folder);
    }
    if (!shepherd || !*shepherd) continue;
    kept.insert(name);
    if (const Result<> adopted = agent_.adopt((*shepherd)->job().launch()); !adopted) {
      problems.push_back(adopted.error().message);
    }
    if ((*shepherd)->is_running()) agent_.refuse_shepherd_if_too_old((*shepherd)->job().launch());
    add(*std::move(shepherd), false);
  }
  remove_other_cgroups(options.cgroup_root, kept);
  if (settings_.rules.personal && !offered_.cpus.empty())
    spare_user_ = Credentials::of_this_process();
  start_spare();
  return problems;
}

void NodeRuntime::reconfigure(uint64_t spool_limit_bytes,
                              std::vector<std::string> propagated_limits, JobHooks* hooks) {
  settings_.spool_limit_bytes = spool_limit_bytes;
  settings_.propagated_limits = std::move(propagated_limits);
  if (hooks != nullptr) settings_.hooks = hooks;
  preparations_.set_hooks(settings_.hooks);
}

void NodeRuntime::begin_check() {
  agent_.begin_check();
  preparations_.hold();
}

void NodeRuntime::end_check() {
  agent_.end_check();
  preparations_.resume();
}

void NodeRuntime::link_opened() {
  agent_.link_opened();
  schedule();
}

void NodeRuntime::link_closed() { agent_.link_closed(); }

void NodeRuntime::receive(wire::ToNode message) {
  agent_.receive(std::move(message));
  schedule();
}

void NodeRuntime::report_foreign_claims() {
  agent_.report_foreign_claims();
  schedule();
}

void NodeRuntime::change_gpus(const std::shared_ptr<const Topology>& topology) {
  if (settings_.confinement != nullptr) settings_.confinement->set_gpus(topology);
  offered_.gpus = topology->gpus();
  claims_.set_gpus(topology->gpu_devices());
  wire::GpusChanged change;
  change.set_topology(topology->to_xml());
  change.set_gpus(offered_.gpus.to_string());
  agent_.change_gpus(std::move(change));
  // The GPUs that are held may have new numbers.
  report_foreign_claims();
}

void NodeRuntime::schedule() {
  const int64_t deadline_ns = agent_.next_deadline_ns();
  if (deadline_ns == kNever) return;
  deadline_.start(milliseconds((deadline_ns - now_ns()) / kMillisecond + 1));
}

int64_t NodeRuntime::now_ns() { return monotonic_ns(); }

void NodeRuntime::keep_as_spare(std::unique_ptr<ShepherdProcess> shepherd) {
  const auto spare = spares_.insert(spares_.end(), std::move(shepherd));
  (*spare)->listen({.on_gone = [this, spare](const std::string& /*how*/) {
    clean_up((*spare)->discard());
    spares_.erase(spare);
  }});
}

void NodeRuntime::start_spare() {
  // With PAM, a shepherd opens a session for one job, and so cannot be started ahead of that job.
  if (!spares_.empty() || !spare_user_ || !settings_.shepherds.pam_service.empty()) return;
  // A failure will come up again at the next launch, where there is someone to tell.
  auto shepherd = ShepherdProcess::start(loop_, settings_.shepherds, *spare_user_);
  if (shepherd) keep_as_spare(*std::move(shepherd));
}

void NodeRuntime::replace_used_spares() {
  std::erase_if(spares_, [this](const auto& spare) {
    if (spare->has_served()) clean_up(spare->discard());
    return spare->has_served();
  });
  start_spare();
}

JobPreparations::Parts NodeRuntime::parts_for_preparations() {
  return {.loop = loop_,
          .claims = claims_,
          .hooks = settings_.hooks,
          .confinement = settings_.confinement,
          .may_take_jobs = std::bind_front(&NodeRuntime::may_take_jobs, this),
          .check_disks = std::bind_front(&NodeRuntime::check_disks, this),
          .obtain_shepherd = std::bind_front(&NodeRuntime::obtain_shepherd, this),
          .on_fault = [this](const std::string& fault) {
            if (!settings_.rules.personal) callbacks_.on_fault("it cannot start jobs: " + fault);
          }};
}

Result<> NodeRuntime::may_take_jobs() const {
  return callbacks_.may_take_jobs ? callbacks_.may_take_jobs() : Result<>();
}

Readiness NodeRuntime::check_disks(const wire::Launch& launch) const {
  if (settings_.rules.personal) return {};
  const bool has_jobs = has_live_jobs() || preparations_.has_shepherds();
  Readiness room = check_state_disk(settings_.shepherds.folder_root, has_jobs);
  if (room && launch.spec().detached()) room = check_state_disk(settings_.spool_folder, has_jobs);
  return room ? check_scratch_root() : room;
}

void NodeRuntime::prepare_job(const wire::Launch& preview) {
  preparations_.begin(preview, [this, job = JobId(preview.job())](const Result<>& result) {
    agent_.job_prepared(job, result);
  });
}

Result<> NodeRuntime::start_job(wire::Launch launch, const wire::Routes& routes) {
  if (settings_.rules.personal && settings_.hooks == nullptr && !preparations_.is_held())
    return launch_at_once(std::move(launch), routes);
  const JobId job(launch.job());
  const Pending& pending = pending_[job] = {std::move(launch), routes};
  if (preparations_.ready_shepherd(job) != nullptr) {
    launch_prepared(job, {});
  } else {
    preparations_.begin(pending.launch, std::bind_front(&NodeRuntime::launch_prepared, this, job));
  }
  return {};
}

// For a node on which no step of a launch has to be waited for.
Result<> NodeRuntime::launch_at_once(wire::Launch launch, const wire::Routes& routes) {
  RANKD_TRY(may_take_jobs());
  const JobId job(launch.job());
  std::unique_ptr<ShepherdProcess> shepherd = RANKD_TRY(obtain_shepherd(launch));
  Result<> launched = confine_job(settings_.confinement, *shepherd, launch);
  if (launched) launched = hand_over(*shepherd, std::move(launch), routes);
  if (launched) {
    add(std::move(shepherd), true);
  } else {
    if (settings_.confinement != nullptr) settings_.confinement->release(job);
    clean_up(shepherd->discard());
  }
  return launched;
}

void NodeRuntime::launch_prepared(JobId job, Result<> prepared) {
  Pending pending = std::move(pending_.extract(job).mapped());
  ShepherdProcess* shepherd = preparations_.ready_shepherd(job);
  if (prepared && shepherd == nullptr) prepared = fail("its shepherd ended before the launch");
  if (prepared) prepared = hand_over(*shepherd, std::move(pending.launch), pending.routes);
  if (!prepared) {
    abort_launch(job, to_valid_utf8(prepared.error().message));
    return;
  }
  add(preparations_.take(job), true);
  for (const wire::Order& order : pending.orders) pass_order(job, order);
}

// `failure` is empty for a job that has been stopped. The agent may be the caller, so it hears in
// a later turn of the loop.
void NodeRuntime::abort_launch(JobId job, std::string failure) {
  wire::Report report;
  report.set_failure(std::move(failure));
  loop_.post([this, job, report = std::move(report)] {
    agent_.handle_report(job, report);
    agent_.job_emptied(job);
  });
  preparations_.undo(job, [this, job] { agent_.job_gone(job, ""); });
}

// A task copies the files that its sweep has brought. A spawned job shares its family's folder.
Result<> NodeRuntime::find_preloaded_files(wire::Launch& launch) const {
  const JobId source(launch.spec().preload().carrier());
  if (source == JobId()) return {};
  if (const JobId root(launch.root_job()); owner_of(root) == launch.owner().uid()) {
    launch.set_preload_folder(preload_folder(*shepherds_.at(root)));
  } else if (owner_of(source) == launch.owner().uid()) {
    launch.set_preload_source(preload_folder(*shepherds_.at(source)));
  } else if (!launch.has_spawner()) {
    return fail_as(ErrorKind::kConflict, "the preloaded files are not on this host");
  }
  return {};
}

Result<std::unique_ptr<ShepherdProcess>> NodeRuntime::obtain_shepherd(const wire::Launch& launch) {
  Credentials user = credentials_of(launch.owner());
  if (settings_.rules.personal || geteuid() != 0) {
    if (user.uid != geteuid() && !settings_.rules.logged_in_by_owner) {
      return fail_as(ErrorKind::kDenied, "this rankd runs jobs only as uid {}", geteuid());
    }
    user = Credentials::of_this_process();
  }
  std::unique_ptr<ShepherdProcess> shepherd;
  if (!spares_.empty()) {
    shepherd = std::move(spares_.back());
    spares_.pop_back();
  }
  if (shepherd && (shepherd->user() != user || !shepherd->is_running())) {
    clean_up(std::exchange(shepherd, nullptr)->discard());
  }
  if (!shepherd) shepherd = RANKD_TRY(ShepherdProcess::start(loop_, settings_.shepherds, user));
  if (is_daemon()) {
    spare_user_ = user;
    ending_ = std::min(kEndingPerNode * launch.layout().node_count(), kLongestEnding);
    spare_timer_.start_unless_running(kSpareDelay);
  }
  return shepherd;
}

Result<> NodeRuntime::hand_over(ShepherdProcess& shepherd, wire::Launch launch,
                                const wire::Routes& routes) {
  RANKD_TRY(find_preloaded_files(launch));
  if (brings_files(launch.spec()) || !launch.preload_source().empty())
    launch.set_preload_folder(preload_folder(shepherd));
  launch.set_synthetic_topology(settings_.synthetic_topology);
  if (!settings_.rules.personal) launch.set_keeps_daemons(false);
  launch.set_loopback(settings_.rules.loopback);
  launch.set_spool_limit_bytes(settings_.spool_limit_bytes);
  choose_limits(settings_.propagated_limits, *launch.mutable_spec());
  if (settings_.confinement != nullptr) settings_.confinement->set_gpu_variables(launch);
  if (launch.spec().detached()) {
    const std::string kept = settings_.spool_folder + "/" + launch.name_space();
    unlink(kept.c_str());
    if (link(shepherd.folder().spool_path().c_str(), kept.c_str()) != 0)
      return fail_errno("cannot make a spool in {}", settings_.spool_folder);
  }
  return shepherd.launch(std::move(launch), routes);
}

void NodeRuntime::add(std::unique_ptr<ShepherdProcess> shepherd, bool is_new) {
  const wire::JobFile& file = shepherd->job();
  const JobId job(file.launch().job());
  if (settings_.spools != nullptr)
    settings_.spools->watch(job, file.launch().name_space(), file.launch().owner().uid(), is_new);
  shepherd->listen({
      .on_report =
          [this, job](wire::Report report) {
            // The controller accepts no loss of output after the output's end. So a spool that has
            // outgrown its quota must not be reported as complete.
            if (report.progress().has_output_end() && settings_.spools != nullptr &&
                !settings_.spools->is_whole(job))
              report.mutable_progress()->clear_output_end();
            agent_.handle_report(job, std::move(report));
            schedule();
          },
      .on_packet =
          [this, job, &file](PacketView packet) {
            packet.set_from(Endpoint::of_node(file.launch().node()));
            callbacks_.route(job, file.routes(), std::move(packet));
          },
      .on_rank_request =
          [this, job](wire::RankRequest request) {
            agent_.handle_rank_request(job, std::move(request));
          },
      .on_gone = [this, job](std::string how) { handle_job_gone(job, std::move(how)); },
  });
  shepherds_[job] = std::move(shepherd);
  live_jobs_.insert(job);
}

void NodeRuntime::handle_job_gone(JobId job, std::string how) {
  live_jobs_.erase(job);
  if (settings_.confinement != nullptr) settings_.confinement->release(job);
  if (settings_.spools != nullptr) settings_.spools->finish(job);
  if (settings_.hooks == nullptr) {
    agent_.job_gone(job, std::move(how));
    return;
  }
  // In a later turn of the loop, since the agent may be the caller.
  loop_.post([this, job] { agent_.job_emptied(job); });
  settings_.hooks->after(job, [this, job, how = std::move(how)] { agent_.job_gone(job, how); });
}

std::vector<const wire::Launch*> NodeRuntime::launches() const {
  std::vector<const wire::Launch*> all;
  all.reserve(shepherds_.size());
  for (const auto& [job, shepherd] : shepherds_) all.push_back(&shepherd->job().launch());
  return all;
}

void NodeRuntime::terminate_jobs() {
  for (const auto& [job, shepherd] : shepherds_) {
    wire::Order order;
    order.mutable_stop()->set_signal(SIGTERM);
    order.mutable_stop()->set_grace_ms(grace_ms(shepherd->job().launch().spec().ending()));
    order.mutable_stop()->set_discard_output(true);
    shepherd->send(std::move(order));
  }
}

void NodeRuntime::abandon_jobs(const std::string& why) {
  for (const auto& [job, shepherd] : shepherds_) {
    shepherd->listen({.on_report = [](const wire::Report& /*report*/) {},
                      .on_gone = [this, id = job,
                                  why](const std::string& /*how*/) { handle_job_gone(id, why); }});
    shepherd->disconnect();
  }
}

void NodeRuntime::kill_shepherds() {
  for (const auto& [job, shepherd] : shepherds_) shepherd->kill();
}

void NodeRuntime::deliver(JobId job, std::string_view secret, const PacketView& packet) {
  const auto found = shepherds_.find(job);
  if (found == shepherds_.end()) return;
  ShepherdProcess& shepherd = *found->second;
  if (is_same_secret(shepherd.job().routes().secret(), secret)) shepherd.send(packet);
}

std::optional<uid_t> NodeRuntime::owner_of(JobId job) const {
  const auto found = shepherds_.find(job);
  if (found == shepherds_.end()) return std::nullopt;
  return found->second->job().launch().owner().uid();
}

void NodeRuntime::refuse_rank_request(JobId job, uint64_t serial, const Error& why) {
  wire::Order order;
  order.mutable_answer()->set_serial(serial);
  *order.mutable_answer()->mutable_refusal() = make_refusal(why).refusal();
  pass_order(job, order);
}

void NodeRuntime::cut_output(JobId job, const Error& why) {
  wire::Report report;
  report.set_failure(why.message);
  report.set_output_dropped(true);
  agent_.handle_report(job, std::move(report));
  schedule();
  wire::Order order;
  order.mutable_stop()->set_signal(SIGTERM);
  order.mutable_stop()->set_grace_ms(grace_ms(shepherds_.at(job)->job().launch().spec().ending()));
  order.mutable_stop()->set_discard_output(true);
  pass_order(job, order);
}

void NodeRuntime::set_routes(JobId job, const wire::Routes& routes) {
  if (const auto pending = pending_.find(job); pending != pending_.end())
    pending->second.routes = routes;
  if (shepherds_.contains(job)) shepherds_.at(job)->set_routes(routes);
}

void NodeRuntime::pass_order(JobId job, const wire::Order& order) {
  if (shepherds_.contains(job)) {
    shepherds_.at(job)->send(order);
  } else if (order.has_stop() && pending_.erase(job) > 0) {
    abort_launch(job, "");
  } else if (pending_.contains(job)) {
    pending_.at(job).orders.push_back(order);
  }
}

void NodeRuntime::kill_shepherd(JobId job) {
  if (shepherds_.contains(job)) shepherds_.at(job)->kill();
}

void NodeRuntime::forget_job(JobId job) {
  if (const auto entry = shepherds_.extract(job); entry && entry.mapped()->prepare_for_next_job()) {
    keep_as_spare(std::move(entry.mapped()));
    if (is_daemon()) reuse_timer_.start(kReuseTime);
  } else if (entry && is_daemon()) {
    forgotten_.push_back(std::move(entry.mapped()));
    discard_timer_.start_unless_running(ending_);
  } else if (entry) {
    clean_up(entry.mapped()->discard());
  }
  if (spare_user_) spare_timer_.start(ending_);
}

bool NodeRuntime::claim(JobId job, const Resources& resources) {
  return claims_.claim(job, resources.cpus, resources.gpus);
}

}  // namespace rankd
