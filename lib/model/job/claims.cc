#include "lib/model/job/claims.h"

namespace rankd {

wire::Claim to_wire(const ClaimRequest& request) {
  wire::Claim message;
  message.set_job(request.job.value);
  message.set_attempt(request.attempt);
  message.set_cpus(request.resources.cpus.to_string());
  message.set_gpus(request.resources.gpus.to_string());
  if (request.preview) *message.mutable_preview() = *request.preview;
  return message;
}

wire::Claim to_wire(ClaimRelease release) {
  wire::Claim message;
  message.set_job(release.job.value);
  return message;
}

Result<ClaimOrder> read_claim_order(const wire::Claim& message) {
  Resources resources = RANKD_TRY(Resources::parse(message.cpus(), message.gpus()));
  if (resources.empty() && !message.has_preview()) return ClaimRelease{JobId(message.job())};
  return ClaimRequest{JobId(message.job()), message.attempt(), std::move(resources),
                      message.has_preview() ? std::optional(message.preview()) : std::nullopt};
}

}  // namespace rankd
