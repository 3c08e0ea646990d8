// X.509 certificates for a cluster: ECDSA P-256, with the holder's role and name in a URI
// subjectAltName, rankd://ROLE/NAME. Only this library parses certificates.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

enum class CertificateRole { kController, kNode, kLogin, kResourceManager, kReadOnly };
inline constexpr std::array kCertificateRoles{
    CertificateRole::kController, CertificateRole::kNode, CertificateRole::kLogin,
    CertificateRole::kResourceManager, CertificateRole::kReadOnly};

// "controller", "node", "login", "resource-manager" or "read-only".
std::string_view role_word(CertificateRole role);

// The holder to whom a certificate is issued.
struct CertificateSubject {
  CertificateRole role = CertificateRole::kNode;
  // A node's name may be "*", which stands for any node of a personal cluster.
  std::string name;
  // Further host names and IP addresses under which clients may reach the holder.
  std::vector<std::string> hosts;
};

// A certificate and its private key, both in PEM.
struct KeyedCertificate {
  std::string certificate;
  std::string key;

  bool operator==(const KeyedCertificate&) const = default;
};

// A certificate is valid from a day ago, for clocks that lag, until `days` from now.
Result<KeyedCertificate> make_authority(int days);
Result<KeyedCertificate> issue_certificate(const KeyedCertificate& authority,
                                           const CertificateSubject& subject, int days);

// Checks that the key belongs to the holder's first certificate, and that one of `authorities`
// vouches for this certificate today, for use by both servers and clients. The holder's other
// certificates are intermediates.
Result<> verify_holder(const KeyedCertificate& holder, std::string_view authorities);

// When the first certificate in `pem` expires, in seconds since the Unix epoch.
Result<int64_t> read_expiry(std::string_view pem);

// When a certificate stops working: at its own expiry, or at that of any certificate above it in
// the chain.
struct ChainExpiry {
  enum class Link { kHolder, kIntermediate, kAuthority };

  // The earliest expiry in the chain, in nanoseconds since the Unix epoch.
  int64_t time_ns = 0;
  // Whose certificate is the first to expire.
  Link link = Link::kHolder;
};

// `pem` has the holder's certificate, and then any intermediates.
Result<ChainExpiry> read_chain_expiry(std::string_view pem, std::string_view authorities);

// The rankd:// name in the first certificate of `pem`. Empty if it has none.
std::string read_holder_uri(std::string_view pem);

}  // namespace rankd
