#include "lib/net/certs/tls_identity.h"

#include <fmt/chrono.h>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/net/certs/private_files.h"

namespace rankd {

Result<TlsIdentity> TlsIdentity::read(const TlsFiles& files) {
  TlsIdentity identity;
  identity.authorities = RANKD_TRY(read_file(files.authority));
  identity.holder.key = RANKD_TRY(read_file(files.key));
  RANKD_TRY(check_key_is_private(files));
  identity.holder.certificate = RANKD_TRY(read_file(files.certificate));
  return identity;
}

Result<> check_key_is_private(const TlsFiles& files) {
  return check_private_file(files.key, "a private key");
}

bool is_due_for_renewal(int64_t expiry_ns) {
  constexpr int64_t kNotice = kSecond * 30 * 24 * 3600;
  return expiry_ns != 0 && expiry_ns <= wall_ns() + kNotice;
}

std::string describe_expiry(int64_t expiry_ns) {
  return fmt::format("{} on {:%F %T} UTC", expiry_ns <= wall_ns() ? "expired" : "expires",
                     fmt::gmtime(expiry_ns / kSecond));
}

std::string describe_expiry(const ChainExpiry& expiry, const TlsFiles& files) {
  using enum ChainExpiry::Link;
  const char* whose = expiry.link == kHolder ? "the certificate" : "the authority's certificate in";
  return fmt::format("{} {} {}", whose,
                     expiry.link == kAuthority ? files.authority : files.certificate,
                     describe_expiry(expiry.time_ns));
}

}  // namespace rankd
