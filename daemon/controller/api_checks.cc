#include "daemon/controller/api_checks.h"

#include <algorithm>
#include <vector>

#include "lib/base/os/spawn.h"

namespace rankd {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Far more than any disk holds, and still a valid position in a file.
constexpr uint64_t kLargestOutputOffset = uint64_t{1} << 62;

Result<> check_enum(const FieldDescriptor& field, int value) {
  if (field.enum_type()->FindValueByNumber(value) != nullptr) return {};
  return fail("{} is {}, which this version of rankd does not know", field.full_name(), value);
}

Result<> check_enums(const Message& message) {
  const google::protobuf::Reflection& reader = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reader.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr && field->is_repeated()) {
      for (int index = 0; index < reader.FieldSize(message, field); ++index) {
        RANKD_TRY(check_enums(reader.GetRepeatedMessage(message, field, index)));
      }
    } else if (field->message_type() != nullptr) {
      RANKD_TRY(check_enums(reader.GetMessage(message, field)));
    } else if (field->enum_type() != nullptr && field->is_repeated()) {
      for (int index = 0; index < reader.FieldSize(message, field); ++index)
        RANKD_TRY(check_enum(*field, reader.GetRepeatedEnumValue(message, field, index)));
    } else if (field->enum_type() != nullptr) {
      RANKD_TRY(check_enum(*field, reader.GetEnumValue(message, field)));
    }
  }
  return {};
}

Result<> check_spec(const v1::JobSpec& spec) {
  if (spec.umask() > 0777) return fail("{:#o} is not a umask", spec.umask());
  for (const v1::ResourceLimit& limit : spec.limits()) {
    const auto is_named = [&](const auto& known) { return known.first == limit.name(); };
    if (std::ranges::none_of(inherited_limits(), is_named)) {
      return fail(R"(a job has no limit "{}"; write a name such as "stack")", limit.name());
    }
  }
  return {};
}

}  // namespace

Result<> check_api_request(const wire::Request& request) {
  RANKD_TRY(check_enums(request));
  if (request.read_output().offset() > kLargestOutputOffset) {
    return fail("no output starts at offset {}", request.read_output().offset());
  }
  return check_spec(request.has_plan_job() ? request.plan_job().spec()
                                           : request.submit_job().spec());
}

}  // namespace rankd
