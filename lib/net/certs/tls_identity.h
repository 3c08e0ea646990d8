// The certificate and key that a daemon presents in a TLS handshake, the authorities that it
// trusts, and warnings about their expiry.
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

// Whether to warn of an expiry: the date has passed, or is at most 30 days away. An expiry of 0
// means unknown, and gives false.
bool is_due_for_renewal(int64_t expiry_ns);

// "expires on 2031-05-04 12:00:00 UTC", or "expired on ..." for a date in the past.
std::string describe_expiry(int64_t expiry_ns);

// The same words, preceded by "the certificate FILE" or "the authority's certificate FILE".
std::string describe_expiry(const ChainExpiry& expiry, const TlsFiles& files);

}  // namespace rankd
