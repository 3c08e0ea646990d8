#include "lib/base/os/users.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <array>
#include <vector>

namespace rankd {

std::string user_name(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? entry.pw_name : std::to_string(uid);
}

std::optional<std::string> home_folder(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return entry.pw_dir;
}

Result<Credentials> find_user(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  if (!name.contains('\0')) getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return fail_as(ErrorKind::kNotFound, "there is no user \"{}\"", name);
  Credentials user{entry.pw_uid, entry.pw_gid};
  int count = 64;
  do {
    user.groups.resize(count);
  } while (getgrouplist(name.c_str(), user.gid, user.groups.data(), &count) < 0);
  user.groups.resize(count);
  std::ranges::sort(user.groups);
  return user;
}

Result<gid_t> find_group(const std::string& name) {
  group entry{};
  group* found = nullptr;
  // The buffer must hold the names of all the group's members.
  std::vector<char> buffer(16 << 20);
  getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return fail_as(ErrorKind::kNotFound, "there is no group \"{}\"", name);
  return entry.gr_gid;
}

}  // namespace rankd
