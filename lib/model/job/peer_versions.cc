#include "lib/model/job/peer_versions.h"

#include <algorithm>

#include "lib/base/core/version.h"

namespace rankd {
namespace {

constexpr uint32_t kOldestRevision = 1;

Failure unsupported_peer(std::string_view peer, std::string_view advice) {
  return fail_as(ErrorKind::kUnsupported,
                 "{} is older than release 0.1.0 at commit e226cf1, the oldest that this release "
                 "works with; {}",
                 peer, advice);
}

Failure unsupported_shepherd() {
  return unsupported_peer("the job's shepherd", "run the job again");
}

}  // namespace

Result<> check_node_version(const wire::Hello& hello) {
  const std::string& name = hello.node().name();
  if (hello.version() != kProtocolVersion) {
    return fail("{} speaks protocol {} and the controller {}", name, hello.version(),
                kProtocolVersion);
  }
  if (hello.node().revision() >= kOldestRevision && hello.takes_batches()) return {};
  return unsupported_peer("the rankd of " + name, "upgrade it");
}

Result<> check_controller_version(const wire::Attached& attached, const v1::JobSpec& spec) {
  if (attached.revision() < kOldestRevision)
    return unsupported_peer("the cluster's rankctld", "upgrade it");
  if (attached.revision() >= kProtocolRevision || !needs_current_daemons(spec)) return {};
  return fail_as(ErrorKind::kUnsupported, "the cluster's rankctld is too old for this; upgrade it");
}

// Since commit e226cf1 at the latest, a job's folder keeps the `ending` of the job's spec.
Result<> check_shepherd_version(const wire::Launch& launch) {
  return launch.spec().has_ending() ? Result<>() : unsupported_shepherd();
}

Result<> check_shepherd_version(const wire::RankRequest& request) {
  return request.repeatable() ? Result<>() : unsupported_shepherd();
}

bool needs_current_daemons(const v1::JobSpec& spec) {
  // An imitated launcher asks for this in every job, and most jobs start no daemon.
  const bool wants_daemons = spec.ending().keep_daemons() && !spec.placement().stands_in();
  const auto shares_gpus = [](const v1::App& app) {
    return app.placement().layout().ranks_per_gpu() != 0;
  };
  const bool wants_devices = spec.placement().nic_choice() != v1::NIC_CHOICE_NONE ||
                             spec.placement().layout().ranks_per_gpu() != 0 ||
                             std::ranges::any_of(spec.apps(), shares_gpus);
  return wants_devices || spec.preload().returns_results() || spec.preload().holds_only() ||
         wants_daemons || spec.ending().timeout_signal() != 0 ||
         !spec.streams().shown_ranks().empty() || spec.ending().warn_signal() != 0 ||
         !spec.ending().progress_file().empty() ||
         spec.environment_preset() == v1::ENVIRONMENT_PRESET_JAX || spec.placement().spares() > 0 ||
         !spec.restarts().check().empty();
}

Result<> check_is_current(const wire::NodeDescription& node) {
  return node.revision() >= kProtocolRevision ? Result<>() : too_old_for_this(node.name());
}

Failure too_old_for_this(std::string_view node) {
  return fail_as(ErrorKind::kUnsupported, "the rankd of {} is too old for this; upgrade it", node);
}

}  // namespace rankd
