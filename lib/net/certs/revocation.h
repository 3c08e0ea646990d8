// Certificate revocation lists, as X.509 has them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/net/certs/certificate.h"

namespace rankd {

// What tells the first certificate in `pem` from all others: its issuer and its serial number.
Result<std::string> certificate_id(std::string_view pem);

// A list in PEM with the entries of `earlier`, which may be empty, and with those of the
// `certificates` that the authority has issued.
Result<std::string> make_revocation_list(const KeyedCertificate& authority,
                                         std::string_view earlier, std::string_view certificates);

struct SignedList {
  std::string pem;
  // The certificate_id() of each entry.
  std::vector<std::string> certificates;
};

// Those of the lists in `pem` that one of `signers` has signed.
std::vector<SignedList> find_signed_lists(std::string_view pem, std::string_view signers);

// The certificate_id() of each entry in the lists. One of `signers` must have signed each list.
Result<std::vector<std::string>> read_revocation_lists(std::string_view pem,
                                                       std::string_view signers);

}  // namespace rankd
