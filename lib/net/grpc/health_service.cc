#include "lib/net/grpc/health_service.h"

#include "grpc/health/v1/health.pb.h"
#include "lib/base/loop/frame.h"

namespace rankd {
namespace {

constexpr std::string_view kWatchMethod = "/grpc.health.v1.Health/Watch";

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

}  // namespace

bool HealthService::serves(std::string_view method) {
  return method == kHealthMethod || method == kWatchMethod;
}

void HealthService::accept(std::string_view method, std::unique_ptr<RpcStream> stream) {
  const uint64_t id = ++last_id_;
  stream->listen({.on_message = [this, id](std::string_view bytes) { handle_request(id, bytes); },
                  .on_close = [this, id](const std::string& /*why*/) { calls_.erase(id); },
                  .on_end_of_input =
                      [this, id] {
                        if (!calls_.at(id).service) finish(id, fail("the call has no request"));
                      }});
  calls_[id] = {std::move(stream), method == kWatchMethod};
}

void HealthService::set(const std::string& service, bool serving) {
  const auto [entry, is_new] = serving_.try_emplace(service, serving);
  if (!is_new && std::exchange(entry->second, serving) == serving) return;
  for (const auto& [id, call] : calls_) {
    if (call.service == service) send_status(*call.stream, service);
  }
}

void HealthService::handle_request(uint64_t id, std::string_view bytes) {
  Call& call = calls_.at(id);
  if (call.service) return;
  HealthCheckRequest request;
  if (!decode_message(request, bytes)) {
    finish(id, fail("the request is not a grpc.health.v1.HealthCheckRequest"));
  } else if (call.watches) {
    send_status(*call.stream, call.service.emplace(request.service()));
  } else if (serving_.contains(request.service())) {
    send_status(*call.stream, request.service());
    finish(id, {});
  } else {
    finish(id, fail_as(ErrorKind::kNotFound, "there is no such service"));
  }
}

void HealthService::send_status(RpcStream& stream, const std::string& service) const {
  HealthCheckResponse response;
  response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  if (const auto found = serving_.find(service); found != serving_.end()) {
    response.set_status(found->second ? HealthCheckResponse::SERVING
                                      : HealthCheckResponse::NOT_SERVING);
  }
  stream.send(response);
}

void HealthService::finish(uint64_t id, const Result<>& status) {
  calls_.extract(id).mapped().stream->finish(status);
}

}  // namespace rankd
