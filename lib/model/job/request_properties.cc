#include "lib/model/job/request_properties.h"

namespace rankd {
namespace {

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
RequestProperties row_of(wire::Request::KindCase kind) {
  using enum RequestProperties::Role;
  using enum RequestProperties::Effect;
  using enum RequestProperties::Handling;
  using enum RequestProperties::Scope;
  using wire::Reply;
  using wire::Request;
  switch (kind) {
    case Request::kRun:
      return {kUser, kRevocable, kLasting, kClusterOnly, Reply::kAttached};
    case Request::kSubmitJob:
      return {kUser, kRevocable, kOrdinary, kClusterOnly, Reply::kSubmitJob};
    case Request::kPlanJob:
      return {kUser, kRevocable, kOrdinary, kClusterOnly, Reply::kPlanJob};
    case Request::kWatchJob:
      return {kUser, kRevocable, kLasting, kAnyRun, Reply::kEvents};
    case Request::kGetJob:
      return {kReader, kRevocable, kOrdinary, kAnyRun, Reply::kGetJob};
    case Request::kListRanks:
      return {kReader, kRevocable, kOrdinary, kClusterOnly, Reply::kListRanks};
    case Request::kListJobs:
      return {kReader, kRevocable, kOrdinary, kAnyRun, Reply::kListJobs};
    case Request::kFamily:
      return {kUser, kRevocable, kOrdinary, kClusterOnly, Reply::kFamily};
    case Request::kSignalJob:
      return {kUser, kAfterTrialWrite, kUrgent, kAnyRun, Reply::kSignalJob};
    case Request::kCancelJob:
      return {kUser, kAfterTrialWrite, kUrgent, kAnyRun, Reply::kCancelJob};
    case Request::kFail:
      return {kUser, kIrrevocable, kUrgent, kClusterOnly, Reply::kCancelJob};
    case Request::kReadOutput:
    case Request::kAwaitOutput:
      return {kUser, kRevocable, kLasting, kClusterOnly, Reply::kReadOutput};
    case Request::kRemoveOutput:
      return {kUser, kIrrevocable, kOrdinary, kClusterOnly, Reply::kRemoveOutput};
    case Request::kSampleStacks:
      return {kUser, kRevocable, kOrdinary, kAnyRun, Reply::kSampleStacks};
    case Request::kSampleUsage:
      return {kUser, kRevocable, kOrdinary, kAnyRun, Reply::kSampleUsage};
    case Request::kExec:
      return {kUser, kIrrevocable, kLasting, kAnyRun, Reply::kExec};
    case Request::kListNodes:
      return {kReader, kRevocable, kOrdinary, kAnyRun, Reply::kListNodes};
    case Request::kDrainNodes:
      return {kAdministrator, kAfterTrialWrite, kOrdinary, kClusterOnly, Reply::kDrainNodes};
    case Request::kForgetNodes:
      return {kAdministrator, kAfterTrialWrite, kOrdinary, kClusterOnly, Reply::kForgetNodes};
    case Request::kListAllocations:
      return {kReader, kRevocable, kOrdinary, kClusterOnly, Reply::kListAllocations};
    case Request::kCreateAllocation:
      return {kResourceManager, kAfterTrialWrite, kOrdinary, kClusterOnly,
              Reply::kCreateAllocation};
    case Request::kResizeAllocation:
      return {kResourceManager, kAfterTrialWrite, kOrdinary, kClusterOnly,
              Reply::kResizeAllocation};
    case Request::kRenewAllocation:
      return {kResourceManager, kIrrevocable, kOrdinary, kClusterOnly, Reply::kRenewAllocation};
    case Request::kReleaseAllocation:
      return {kAdministrator, kAfterTrialWrite, kOrdinary, kClusterOnly, Reply::kReleaseAllocation};
    case Request::kListUsage:
      return {kReader, kRevocable, kOrdinary, kClusterOnly, Reply::kListUsage};
    case Request::kBackup:
      return {kAdministrator, kRevocable, kOrdinary, kClusterOnly, Reply::kBackup};
    case Request::kRevoke:
      return {kAdministrator, kAfterTrialWrite, kOrdinary, kClusterOnly, Reply::kRevoked};
    case Request::kEraseEnvironments:
      return {kAdministrator, kRevocable, kOrdinary, kClusterOnly, Reply::kErasedEnvironments};
    // The controller's logic refuses these. rankctld's API serves the two watches by itself.
    case Request::kWatchCluster:
    case Request::kWatchOutput:
    case Request::KIND_NOT_SET:
      break;
  }
  return {kUser, kRevocable, kOrdinary, kClusterOnly, Reply::kRefusal};
}
#pragma GCC diagnostic pop

}  // namespace

RequestProperties properties_of(const wire::Request& request) {
  RequestProperties row = row_of(request.kind_case());
  if (request.watch_job().no_follow()) row.handling = RequestProperties::Handling::kOrdinary;
  return row;
}

bool confirms_an_effect(const wire::Reply& reply) {
  const google::protobuf::OneofDescriptor& kinds = *wire::Request::descriptor()->oneof_decl(0);
  for (int index = 0; index < kinds.field_count(); ++index) {
    const RequestProperties row =
        row_of(static_cast<wire::Request::KindCase>(kinds.field(index)->number()));
    if (row.reply == reply.kind_case() && row.effect != RequestProperties::Effect::kRevocable)
      return true;
  }
  return false;
}

}  // namespace rankd
