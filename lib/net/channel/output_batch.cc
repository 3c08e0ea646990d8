#include "lib/net/channel/output_batch.h"

#include "rankd/wire/shepherd.pb.h"

namespace rankd {

void append_output(std::string& batch, const v1::Output& label, Envelope data) {
  data.as_field(v1::Output::kDataFieldNumber)
      .after(label.SerializeAsString())
      .as_field(wire::OutputBatch::kOutputFieldNumber)
      .append_to(batch);
}

void for_each_output(std::string_view batch,
                     const std::function<void(const v1::Output&, std::string_view)>& take) {
  v1::Output label;
  while (const auto output = cut_at_first(batch, wire::OutputBatch::kOutputFieldNumber)) {
    batch = output->after;
    const std::optional<FieldCut> data = cut_at_last(output->value, v1::Output::kDataFieldNumber);
    if (!data) continue;
    if (!label.ParseFromString(data->other_fields())) return;
    take(label, data->value);
  }
}

}  // namespace rankd
