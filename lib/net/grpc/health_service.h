#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/net/grpc/rpc.h"

namespace rankd {

// Serves grpc.health.v1.Health. gRPC's own implementation starts more threads that poll, and they
// take turns at every message of every other service.
class HealthService {
 public:
  static bool serves(std::string_view method);
  void accept(std::string_view method, std::unique_ptr<RpcStream> stream);
  // The server as a whole has the empty name, and starts as serving.
  void set(const std::string& service, bool serving);

 private:
  struct Call {
    std::unique_ptr<RpcStream> stream;
    bool watches = false;
    // The service that the caller has asked about. Unset until the request has come.
    std::optional<std::string> service;
  };

  void handle_request(uint64_t id, std::string_view bytes);
  void send_status(RpcStream& stream, const std::string& service) const;
  void finish(uint64_t id, const Result<>& status);

  std::map<std::string, bool> serving_{{"", true}};
  uint64_t last_id_ = 0;
  std::map<uint64_t, Call> calls_;
};

}  // namespace rankd
