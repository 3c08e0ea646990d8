#include "daemon/controller/reflection_service.h"

#include <google/protobuf/descriptor.pb.h>
#include <grpc/status.h>

#include <algorithm>
#include <array>
#include <vector>

#include "grpc/reflection/v1/reflection.pb.h"
#include "lib/base/loop/frame.h"

namespace rankd {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using google::protobuf::ServiceDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;
using Files = std::vector<const FileDescriptor*>;

// Answers are larger than questions, so a caller that never reads could fill the memory.
constexpr size_t kMostUnsentBytes = 4 << 20;

void add_with_imports(const FileDescriptor* file, Files& files) {
  if (std::ranges::find(files, file) != files.end()) return;
  files.push_back(file);
  for (int index = 0; index < file->dependency_count(); ++index) {
    add_with_imports(file->dependency(index), files);
  }
}

// The file that a request is about, or null.
const FileDescriptor* file_asked_for(const Request& request, const DescriptorPool& pool) {
  if (request.has_file_by_filename()) return pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol()) {
    return pool.FindFileContainingSymbol(request.file_containing_symbol());
  }
  const auto* type = pool.FindMessageTypeByName(request.all_extension_numbers_of_type());
  return type != nullptr ? type->file() : nullptr;
}

Response respond(const Request& request, const ServiceDescriptor& api) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const std::array services{&api, pool.FindServiceByName("grpc.health.v1.Health"),
                            Request::descriptor()->file()->service(0)};
  Files published;
  for (const ServiceDescriptor* service : services) add_with_imports(service->file(), published);

  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = file_asked_for(request, pool);
  if (request.has_list_services()) {
    for (const ServiceDescriptor* service : services) {
      response.mutable_list_services_response()->add_service()->set_name(service->full_name());
    }
  } else if (std::ranges::find(published, file) == published.end()) {
    response.mutable_error_response()->set_error_code(GRPC_STATUS_NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  } else if (request.has_all_extension_numbers_of_type()) {
    // proto3 messages have no extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    Files files;
    add_with_imports(file, files);
    for (const FileDescriptor* each : files) {
      google::protobuf::FileDescriptorProto proto;
      each->CopyTo(&proto);
      each->CopyJsonNameTo(&proto);
      response.mutable_file_descriptor_response()->add_file_descriptor_proto(
          proto.SerializeAsString());
    }
  }
  return response;
}

}  // namespace

// The two versions differ only in name, and many tools know only the older.
bool ReflectionService::serves(std::string_view method) {
  return method == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
         method == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
}

void ReflectionService::accept(std::unique_ptr<RpcStream> stream) {
  RpcStream* key = stream.get();
  stream->listen({.on_message = [this, key](std::string_view bytes) { answer(key, bytes); },
                  .on_close = [this, key](const std::string& /*why*/) { calls_.erase(key); },
                  .on_end_of_input = [this, key] { finish(key, {}); }});
  calls_[key] = std::move(stream);
}

void ReflectionService::answer(RpcStream* stream, std::string_view bytes) {
  Request request;
  if (!decode_message(request, bytes)) {
    finish(stream, fail("the request is not a {}", request.GetTypeName()));
  } else if (stream->unsent_bytes(0) > kMostUnsentBytes) {
    finish(stream, fail_as(ErrorKind::kBusy, "too many answers are unread"));
  } else {
    stream->send(respond(request, api_));
  }
}

void ReflectionService::finish(RpcStream* stream, const Result<>& status) {
  stream->finish(status);
  calls_.erase(stream);
}

}  // namespace rankd
