#include "lib/shepherd/pmi/pmi_stream.h"

#include "lib/base/core/text.h"

namespace rankd {
namespace {

Failure too_long() { return fail("it has over {} bytes", kLongestPmiRequest); }

}  // namespace

Result<> PmiStream::feed(std::string_view bytes, int64_t now_ns) {
  received_ += bytes;
  size_t start = 0;
  for (;;) {
    const std::string_view rest = std::string_view(received_).substr(start);
    const size_t taken = RANKD_TRY(
        pmi1_.has_switched() ? within("malformed PMI-2 request", handle_pmi2(rest, now_ns))
                             : within("malformed PMI-1 request", handle_pmi1(rest, now_ns)));
    if (taken == 0) break;
    start += taken;
  }
  received_.erase(0, start);
  return {};
}

Result<size_t> PmiStream::handle_pmi1(std::string_view bytes, int64_t now_ns) {
  const size_t end = bytes.find('\n');
  if (std::min(end, bytes.size()) > kLongestPmiRequest) return too_long();
  if (end == std::string_view::npos) return 0;
  RANKD_TRY(pmi1_.handle_line(bytes.substr(0, end), now_ns));
  return end + 1;
}

Result<size_t> PmiStream::handle_pmi2(std::string_view bytes, int64_t now_ns) {
  if (bytes.size() < kPmi2HeaderBytes) return 0;
  const std::string_view header = bytes.substr(0, kPmi2HeaderBytes);
  const std::optional<size_t> length = parse_number<size_t>(trim(header));
  if (!length) return fail("\"{}\" is not a length", header);
  if (*length > kLongestPmiRequest) return too_long();
  if (bytes.size() < kPmi2HeaderBytes + *length) return 0;
  RANKD_TRY(pmi2_.handle_message(bytes.substr(kPmi2HeaderBytes, *length), now_ns));
  return kPmi2HeaderBytes + *length;
}

}  // namespace rankd
