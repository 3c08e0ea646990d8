#include "lib/launch/tree/invitation.h"

#include <openssl/evp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/files.h"
#include "lib/launch/starter/host_survey.h"

namespace rankd {
namespace {

constexpr std::string_view kLastLine = "\nend\n";
constexpr size_t kLongestInvitation = 1 << 16;
constexpr int kInvitationLimitMs = 120'000;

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

Failure not_an_invitation() { return fail("what came on stdin is not from rankrun or rankctl"); }

Result<> check_first_line(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text.substr(0, text.find('\n')));
  if (words.size() < 2 || words[0] != "rankd") return not_an_invitation();
  if (words[1] == version()) return {};
  return fail("this host has rankd {}, and the first host has {:.20}", version(), words[1]);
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

Result<wire::Invitation> read_invitation(int input) {
  std::string text;
  while (!text.contains(kLastLine) && text.size() < kLongestInvitation) {
    // Another release may never send the last line.
    if (text.contains('\n')) RANKD_TRY(check_first_line(text));
    pollfd watched{.fd = input, .events = POLLIN};
    std::array<char, 4096> block;
    const ssize_t count =
        poll(&watched, 1, kInvitationLimitMs) > 0 ? read(input, block.data(), block.size()) : 0;
    if (count <= 0)
      return fail("no settings came on stdin; the starter must pass it on, which ssh -n does not");
    text.append(block.data(), static_cast<size_t>(count));
  }
  return decode_invitation(text);
}

Result<wire::Invitation> receive_invitation(const std::string& file) {
  if (file.empty()) return read_invitation(STDIN_FILENO);
  return decode_invitation(RANKD_TRY(read_file(file, kLongestInvitation)));
}

Result<std::string> find_head(const wire::Invitation& invitation) {
  const std::vector<std::string> addresses(invitation.addresses().begin(),
                                           invitation.addresses().end());
  return find_working_address(addresses, static_cast<uint16_t>(invitation.port()));
}

}  // namespace rankd
