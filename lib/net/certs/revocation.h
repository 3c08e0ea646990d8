// Makes and reads X.509 certificate revocation lists.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/net/certs/certificate.h"

namespace rankd {

// A unique id of the first certificate in `pem`, made from its issuer and serial number.
Result<std::string> certificate_id(std::string_view pem);

// Makes a signed list in PEM. It has the entries of the list `earlier`, which may be empty, and an
// entry for each of `certificates` that the authority issued.
Result<std::string> make_revocation_list(const KeyedCertificate& authority,
                                         std::string_view earlier, std::string_view certificates);

struct SignedList {
  std::string pem;
  // The certificate_id() of each entry.
  std::vector<std::string> certificates;
};

// Returns the lists in `pem` that one of `signers` has signed, and skips the others.
std::vector<SignedList> find_signed_lists(std::string_view pem, std::string_view signers);

// The certificate_id() of each entry in the lists. One of `signers` must have signed each list.
Result<std::vector<std::string>> read_revocation_lists(std::string_view pem,
                                                       std::string_view signers);

}  // namespace rankd
