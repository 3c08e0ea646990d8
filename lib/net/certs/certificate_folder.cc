#include "lib/net/certs/certificate_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/os/files.h"
#include "lib/net/certs/durable_files.h"
#include "lib/net/certs/revocation.h"

namespace rankd {
namespace {

constexpr int kAuthorityDays = 20 * 365;

// True only if the file does not exist. A file that is merely inaccessible must not be replaced.
bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

Result<int64_t> read_file_expiry(const std::string& path) {
  return within(path, read_expiry(RANKD_TRY(read_file(path))));
}

Result<std::string> read_if_present(const std::string& path) {
  return is_missing(path) ? Result<std::string>() : read_file(path);
}

// Waits until no other process is changing the folder.
Result<Fd> lock_folder(const std::string& folder) {
  Fd lock = RANKD_TRY(open_file(folder + "/.lock", O_RDWR | O_CREAT));
  while (flock(lock.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return fail_errno("cannot lock {}", folder);
  }
  return lock;
}

// Writes the key first, so that a certificate never exists without its key.
Result<> store(const KeyedCertificate& pair, const std::string& certificate_path,
               const std::string& key_path) {
  RANKD_TRY(replace_file_durably(key_path, pair.key, 0600));
  return replace_file_durably(certificate_path, pair.certificate, 0644);
}

}  // namespace

Result<CertificateFolder> CertificateFolder::open(const std::string& path) {
  const std::string certificate_path = path + "/authority.pem";
  const std::string key_path = path + "/authority.key";
  RANKD_TRY(make_directories_durably(path, 0700));
  Fd lock;
  if (is_missing(certificate_path)) lock = RANKD_TRY(lock_folder(path));
  // Another process may have made the authority while this one waited.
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
  const auto is_kept = [&] {
    return if_present == IfPresent::kKeep && !is_missing(files.certificate);
  };
  if (is_kept()) return files;
  const Fd lock = RANKD_TRY(lock_folder(path_));
  if (is_kept()) return files;
  const KeyedCertificate issued = RANKD_TRY(issue_certificate(authority_, subject, days));
  RANKD_TRY(keep_as_former(subject.role, subject.name));
  RANKD_TRY(make_directories_durably(folder_of(subject.role, subject.name), 0700));
  RANKD_TRY(replace_file_durably(files.authority, authority_.certificate, 0644));
  RANKD_TRY(store(issued, files.certificate, files.key));
  return files;
}

// Keeps a copy of a certificate that is being replaced. It still works, so revoke() must find it
// later.
Result<> CertificateFolder::keep_as_former(CertificateRole role, std::string_view name) const {
  const std::string present = RANKD_TRY(read_if_present(files_of(role, name).certificate));
  if (present.empty()) return {};
  const std::string path = former_file(role, name);
  RANKD_TRY(make_directories_durably(path.substr(0, path.rfind('/')), 0700));
  return replace_file_durably(path, RANKD_TRY(read_if_present(path)) + present, 0644);
}

Result<> CertificateFolder::revoke(const std::string& holder) const {
  const Fd lock = RANKD_TRY(lock_folder(path_));
  const std::string name = holder.substr(holder.find('/') + 1);
  std::vector<CertificateRole> roles;
  for (const CertificateRole role : kCertificateRoles) {
    const bool is_named = holder == name || holder == fmt::format("{}/{}", role_word(role), name);
    if (is_named && (is_valid_name(name) || name == "*") &&
        !(is_missing(files_of(role, name).certificate) && is_missing(former_file(role, name)))) {
      roles.push_back(role);
    }
  }
  if (roles.empty())
    return fail_as(ErrorKind::kNotFound, "{} has no certificate for \"{}\"", path_, holder);
  if (roles.size() > 1) {
    return fail("{0} has several roles; write {1}/{0} or {2}/{0}", name, role_word(roles[0]),
                role_word(roles[1]));
  }
  RANKD_TRY(keep_as_former(roles[0], name));
  const std::string earlier = RANKD_TRY(read_if_present(revocation_list()));
  const std::string former = RANKD_TRY(read_file(former_file(roles[0], name)));
  const std::string list =
      RANKD_TRY(within(revocation_list(), make_revocation_list(authority_, earlier, former)));
  RANKD_TRY(replace_file_durably(revocation_list(), list, 0644));
  remove_tree(folder_of(roles[0], name));
  return sync_folder_of(folder_of(roles[0], name));
}

std::string CertificateFolder::former_file(CertificateRole role, std::string_view name) const {
  return fmt::format("{}/former/{}/{}.pem", path_, role_word(role), name);
}

Result<std::vector<CertificateFolder::Entry>> CertificateFolder::list() const {
  // Ignore a failure to lock, so that a read-only folder can still be listed.
  const Result<Fd> lock = lock_folder(path_);
  const int64_t authority_expiry = RANKD_TRY(read_file_expiry(path_ + "/authority.pem"));
  std::vector<Entry> entries{{"authority", "", path_, authority_expiry}};
  for (const CertificateRole role : kCertificateRoles) {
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
