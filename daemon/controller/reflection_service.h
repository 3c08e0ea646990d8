#pragma once

#include <google/protobuf/descriptor.h>

#include <map>
#include <memory>
#include <string_view>

#include "lib/net/grpc/rpc.h"

namespace rankd {

// gRPC's server reflection, which lets a tool such as grpcurl call the API without its .proto
// files. gRPC's own plug-in lists only services that have generated stubs.
class ReflectionService {
 public:
  // The service describes `api`, the health service and itself, and none of the internal protocols.
  explicit ReflectionService(const google::protobuf::ServiceDescriptor& api) : api_(api) {}

  static bool serves(std::string_view method);
  void accept(std::unique_ptr<RpcStream> stream);

 private:
  void answer(RpcStream* stream, std::string_view bytes);
  void finish(RpcStream* stream, const Result<>& status);

  const google::protobuf::ServiceDescriptor& api_;
  std::map<RpcStream*, std::unique_ptr<RpcStream>> calls_;
};

}  // namespace rankd
