// What a daemon shows and trusts in a TLS handshake, and for how long that works.
#pragma once

#include <cstdint>
#include <string>

#include "lib/net/certs/certificate.h"
#include "lib/service/config/config.h"

namespace rankd {

// The contents of a daemon's three files.
struct TlsIdentity {
  // Refuses a key that other users can read.
  static Result<TlsIdentity> read(const TlsFiles& files);
  bool operator==(const TlsIdentity&) const = default;

  std::string authorities;
  KeyedCertificate holder;
};

Result<> check_key_is_private(const TlsFiles& files);

// Whether it is time to warn: the date has passed, or is at most 30 days away. An expiry of 0 is
// unknown, and gives false.
bool is_due_for_renewal(int64_t expiry_ns);

// "expires on 2031-05-04 12:00:00 UTC", or "expired on" that.
std::string describe_expiry(int64_t expiry_ns);

// The same after "the certificate FILE" or "the authority's certificate FILE".
std::string describe_expiry(const ChainExpiry& expiry, const TlsFiles& files);

}  // namespace rankd
