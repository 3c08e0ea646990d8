// The folder that holds a cluster's certificate authority and all that it has issued:
//
//   authority.pem, authority.key
//   ROLE/NAME/             the three files that one holder needs, under its daemon's default names
//   former/ROLE/NAME.pem   the holder's certificates that have been renewed or revoked
//   revoked.pem            the revocation list
//   .lock                  held by the one process that is changing the folder
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/net/certs/certificate.h"
#include "lib/service/config/config.h"

namespace rankd {

// Issues, revokes and lists the certificates of one folder. Calls block, and every change is on the
// disk when its call returns.
class CertificateFolder {
 public:
  enum class IfPresent { kKeep, kRenew };

  struct Entry {
    // A role's word, or "authority".
    std::string role;
    std::string name;
    std::string folder;
    // Seconds since the Unix epoch.
    int64_t expiry = 0;
  };

  // Opens the folder, and creates it and an authority if they are missing. An existing authority
  // may be a site's own.
  static Result<CertificateFolder> open(const std::string& path);

  Result<TlsFiles> issue(const CertificateSubject& subject, int days, IfPresent if_present) const;

  // Adds every certificate ever issued to a holder to the revocation list, and removes the holder's
  // files. `holder` is ROLE/NAME, or a NAME that only one role has.
  Result<> revoke(const std::string& holder) const;
  std::string revocation_list() const { return path_ + "/revoked.pem"; }

  // Lists every certificate in the folder, with the authority's first.
  Result<std::vector<Entry>> list() const;

 private:
  CertificateFolder(std::string path, KeyedCertificate authority)
      : path_(std::move(path)), authority_(std::move(authority)) {}

  std::string folder_of(CertificateRole role, std::string_view name) const;
  std::string former_file(CertificateRole role, std::string_view name) const;
  Result<> keep_as_former(CertificateRole role, std::string_view name) const;
  TlsFiles files_of(CertificateRole role, std::string_view name) const;

  std::string path_;
  KeyedCertificate authority_;
};

}  // namespace rankd
