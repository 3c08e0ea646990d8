// Shows that proto/lazy_descriptors.cc acts in a program that is linked as rankrun is.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/descriptor_database.h>

#include <cstdio>

#include "rankd/v1/job.pb.h"

namespace {

bool is_registered() {
  google::protobuf::FileDescriptorProto file;
  return google::protobuf::DescriptorPool::internal_generated_database()->FindFileByName(
      "rankd/v1/job.proto", &file);
}

}  // namespace

int main() {
  if (is_registered()) {
    std::puts("job.proto was registered before main()");
    return 1;
  }
  if (rankd::v1::JobSpec::descriptor()->FindFieldByName("apps") == nullptr || !is_registered()) {
    std::puts("job.proto was not registered on demand");
    return 1;
  }
  return 0;
}
