#include "lib/certs/certificate_folder.h"

#include <unistd.h>

#include <algorithm>

#include "lib/os/files.h"

namespace rankd {
namespace {

constexpr int kAuthorityDays = 20 * 365;

// A file that merely cannot be reached must not be replaced.
bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

Result<int64_t> read_file_expiry(const std::string& path) {
  return within(path, read_expiry(RANKD_TRY(read_file(path))));
}

// The certificate goes last: where it exists, so does its key.
Result<> store(const KeyedCertificate& pair, const std::string& certificate_path,
               const std::string& key_path) {
  RANKD_TRY(replace_file(key_path, pair.key, 0600));
  return replace_file(certificate_path, pair.certificate, 0644);
}

}  // namespace

Result<CertificateFolder> CertificateFolder::open(const std::string& path) {
  const std::string certificate_path = path + "/authority.pem";
  const std::string key_path = path + "/authority.key";
  RANKD_TRY(make_directories(path, 0700));
  if (is_missing(certificate_path)) {
    if (!is_missing(key_path)) return fail("{} is missing; restore it", certificate_path);
    RANKD_TRY(store(RANKD_TRY(make_authority(kAuthorityDays)), certificate_path, key_path));
  }
  KeyedCertificate authority;
  authority.certificate = RANKD_TRY(read_file(certificate_path));
  authority.key = RANKD_TRY(read_file(key_path));
  return CertificateFolder(path, std::move(authority));
}

Result<TlsFiles> CertificateFolder::issue(const CertificateSubject& subject, int days,
                                          IfPresent if_present) const {
  TlsFiles files = files_of(subject.role, subject.name);
  if (if_present == IfPresent::kKeep && !is_missing(files.certificate)) return files;
  const KeyedCertificate issued = RANKD_TRY(issue_certificate(authority_, subject, days));
  RANKD_TRY(make_directories(folder_of(subject.role, subject.name), 0700));
  RANKD_TRY(replace_file(files.authority, authority_.certificate, 0644));
  RANKD_TRY(store(issued, files.certificate, files.key));
  return files;
}

Result<std::vector<CertificateFolder::Entry>> CertificateFolder::list() const {
  const int64_t authority_expiry = RANKD_TRY(read_file_expiry(path_ + "/authority.pem"));
  std::vector<Entry> entries{{"authority", "", path_, authority_expiry}};
  for (const CertificateRole role : {CertificateRole::kController, CertificateRole::kNode,
                                     CertificateRole::kLogin, CertificateRole::kResourceManager}) {
    std::vector<std::string> names = list_directory(folder_of(role, ""));
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const int64_t expiry = RANKD_TRY(read_file_expiry(files_of(role, name).certificate));
      entries.push_back({std::string(role_word(role)), name, folder_of(role, name), expiry});
    }
  }
  return entries;
}

std::string CertificateFolder::folder_of(CertificateRole role, std::string_view name) const {
  return fmt::format("{}/{}/{}", path_, role_word(role), name);
}

TlsFiles CertificateFolder::files_of(CertificateRole role, std::string_view name) const {
  const std::string folder = folder_of(role, name);
  // A login node runs the same daemon as any node, with the same defaults.
  const std::string_view stem = role == CertificateRole::kLogin ? "node" : role_word(role);
  return {folder + "/authority.pem", fmt::format("{}/{}.pem", folder, stem),
          fmt::format("{}/{}.key", folder, stem)};
}

}  // namespace rankd
