#include "lib/node/supervise/journal.h"

#include <algorithm>

#include "lib/base/core/checksum.h"
#include "lib/base/loop/envelope.h"
#include "lib/base/loop/frame.h"

namespace rankd {
namespace {

// Reserved in Report.
constexpr int kChecksumField = 15;
// A shepherd writes at most two entries for each rank, and a few more.
constexpr size_t kMostEntries = 1 << 17;

std::optional<std::string_view> unseal(std::string_view entry) {
  const std::optional<FieldCut> sum = cut_at_last(entry, kChecksumField);
  if (!sum || !sum->after.empty() || sum->value != checksum(sum->before)) return std::nullopt;
  return sum->before;
}

// In the journals of early builds, the last report stands for the delivery of all output as well.
void add_missing_output_end(std::vector<wire::Report>& reports) {
  const auto tells_of_output = [](const wire::Report& report) {
    return report.progress().has_output_end() || report.output_dropped() ||
           !report.output_loss().empty();
  };
  if (!reports.empty() && reports.back().cleaned() &&
      std::ranges::none_of(reports, tells_of_output))
    reports.back().mutable_progress()->set_output_end(0);
}

}  // namespace

std::string encode_journal_entry(const wire::Report& report) {
  const std::string bytes = report.SerializeAsString();
  const std::string sum = checksum(bytes);
  Envelope entry(sum);
  entry.as_field(kChecksumField).after(bytes);
  return entry.after(frame_header(entry.size())).joined();
}

Journal decode_journal(std::string_view bytes) {
  const bool is_sealed = !bytes.starts_with(frame_header(0));
  FrameDecoder decoder;
  decoder.feed(bytes);
  Journal journal;
  for (auto frame = decoder.next(); !frame || *frame; frame = decoder.next()) {
    std::optional<std::string_view> entry = frame.value_or(std::nullopt);
    if (entry && is_sealed) entry = unseal(*entry);
    wire::Report report;
    journal.damaged =
        !entry || journal.reports.size() == kMostEntries || !decode_message(report, *entry);
    if (journal.damaged) break;
    journal.reports.push_back(std::move(report));
  }
  add_missing_output_end(journal.reports);
  return journal;
}

}  // namespace rankd
