#include "lib/shepherd/pmix/pmix_greeting.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace rankd {

void restate_identity(std::span<char> greeting, uid_t uid, gid_t gid) {
  using namespace std::string_view_literals;
  // A greeting begins with the security mode, the credential's length in network order, the
  // credential, and a byte for the kind of peer.
  constexpr std::string_view kNativeCredential = "native\0\0\0\0\x08"sv;
  constexpr size_t kUidAt = kNativeCredential.size();
  constexpr size_t kGidAt = kUidAt + sizeof(uid);
  constexpr size_t kKindAt = kGidAt + sizeof(gid);
  constexpr char kPlainClient = 0;
  const std::string_view bytes(greeting.data(), greeting.size());
  if (bytes.size() <= kKindAt || !bytes.starts_with(kNativeCredential) ||
      bytes[kKindAt] != kPlainClient) {
    return;
  }
  std::memcpy(&greeting[kUidAt], &uid, sizeof(uid));
  std::memcpy(&greeting[kGidAt], &gid, sizeof(gid));
  // Clients of later releases end with the same ids as attributes. A packed number's length depends
  // on its value, so the keys are changed instead, to ones that the server skips.
  for (const std::string_view key : {"pmix.euid\0"sv, "pmix.egid\0"sv}) {
    if (const size_t at = bytes.rfind(key); at != std::string_view::npos && at > kKindAt)
      std::ranges::copy("void"sv, &greeting[at]);
  }
}

}  // namespace rankd
