#include "lib/net/certs/private_files.h"

#include <endian.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "lib/base/os/users.h"

namespace rankd {
namespace {

// The name of the user and of the group that the package makes.
constexpr std::string_view kDaemonAccount = "rankd";

bool is_daemons_name(std::string_view name) {
  return name == "root" || name == kDaemonAccount || name == user_name(geteuid());
}

// The group database does not list the users whose primary group this is, so a group such as
// "users" can look empty. Only its name shows that a group is one account's own.
bool is_daemons_group(gid_t gid) {
  group entry{};
  group* found = nullptr;
  std::vector<char> buffer(64 << 10);
  if (getgrgid_r(gid, &entry, buffer.data(), buffer.size(), &found) == ERANGE) return false;
  // A container may give the daemon a group that has no name.
  if (found == nullptr) return gid == getegid() || group_member(gid) != 0;
  for (char** member = entry.gr_mem; *member != nullptr; ++member) {
    if (!is_daemons_name(*member)) return false;
  }
  return is_daemons_name(entry.gr_name);
}

// Empty if the file has only its mode.
std::vector<posix_acl_xattr_entry> read_access_list(const std::string& path) {
  constexpr ssize_t kHeaderBytes = sizeof(posix_acl_xattr_header);
  std::vector<char> bytes(64 << 10);
  const ssize_t size =
      getxattr(path.c_str(), "system.posix_acl_access", bytes.data(), bytes.size());
  if (size <= kHeaderBytes) return {};
  std::vector<posix_acl_xattr_entry> entries((size - kHeaderBytes) / sizeof(posix_acl_xattr_entry));
  std::memcpy(entries.data(), bytes.data() + kHeaderBytes, entries.size() * sizeof(entries[0]));
  return entries;
}

bool lets_others_in(const std::string& path, const struct stat& status) {
  if ((status.st_mode & (S_IROTH | S_IWOTH)) != 0) return true;
  // With an access list, the group's bits are the most that any of its entries gives.
  if ((status.st_mode & (S_IRGRP | S_IWGRP)) == 0) return false;
  const std::vector<posix_acl_xattr_entry> entries = read_access_list(path);
  if (entries.empty()) return !is_daemons_group(status.st_gid);
  for (const posix_acl_xattr_entry& entry : entries) {
    if ((le16toh(entry.e_perm) & (ACL_READ | ACL_WRITE)) == 0) continue;
    const int tag = le16toh(entry.e_tag);
    const uint32_t id = le32toh(entry.e_id);
    if ((tag == ACL_USER && !is_daemons_name(user_name(id))) ||
        (tag == ACL_GROUP && !is_daemons_group(id)) ||
        (tag == ACL_GROUP_OBJ && !is_daemons_group(status.st_gid))) {
      return true;
    }
  }
  return false;
}

}  // namespace

Result<> check_private_file(const std::string& path, std::string_view secret) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return fail_errno("cannot read {}", path);
  if (!lets_others_in(path, status)) return {};
  return fail_as(ErrorKind::kDenied,
                 "{} holds {}, and other users have access to it (mode {:04o}); give it to the "
                 "daemon's user with mode 0600, or to that user's own group with mode 0640",
                 path, secret, status.st_mode & 0777);
}

}  // namespace rankd
