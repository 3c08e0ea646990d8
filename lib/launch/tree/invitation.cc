#include "lib/launch/tree/invitation.h"

#include <openssl/evp.h>

#include <algorithm>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"

namespace rankd {
namespace {

constexpr std::string_view kLastLine = "\nend\n";

using Bytes = std::vector<unsigned char>;

std::string encode_base64(std::string_view bytes) {
  const Bytes input(bytes.begin(), bytes.end());
  Bytes text(input.size() / 3 * 4 + 5);
  const int size = EVP_EncodeBlock(text.data(), input.data(), static_cast<int>(input.size()));
  return {text.begin(), text.begin() + size};
}

std::optional<std::string> decode_base64(std::string_view text) {
  const Bytes input(text.begin(), text.end());
  Bytes bytes(input.size());
  // OpenSSL gives a zero byte for each "=" of padding.
  const auto size = EVP_DecodeBlock(bytes.data(), input.data(), static_cast<int>(input.size())) -
                    std::ranges::count(text, '=');
  if (size < 0) return std::nullopt;
  return std::string(bytes.begin(), bytes.begin() + size);
}

Failure not_an_invitation() { return fail("no settings have come from rankrun or rankctl"); }

Result<> check_first_line(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text.substr(0, text.find('\n')));
  if (!text.contains('\n') || words.size() < 2 || words[0] != "rankd") return not_an_invitation();
  return check_head_version(words[1]);
}

}  // namespace

std::string encode_invitation(const wire::Invitation& invitation) {
  return fmt::format("rankd {}\n{}{}", version(), encode_base64(invitation.SerializeAsString()),
                     kLastLine);
}

Result<wire::Invitation> decode_invitation(std::string_view text) {
  RANKD_TRY(check_first_line(text));
  if (!text.ends_with(kLastLine)) return not_an_invitation();
  const std::optional<std::string> bytes = decode_base64(split(text, '\n')[1]);
  wire::Invitation invitation;
  if (!bytes || !invitation.ParseFromString(*bytes) || invitation.key().empty())
    return not_an_invitation();
  return invitation;
}

Result<> check_head_version(std::string_view head_version) {
  if (head_version == version()) return {};
  return fail_as(ErrorKind::kConflict, "this host has rankd {}, and the first host has {:.20}",
                 version(), head_version);
}

}  // namespace rankd
