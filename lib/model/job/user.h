#pragma once

#include <algorithm>
#include <string_view>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

inline v1::User make_user(const Credentials& credentials, std::string_view name) {
  v1::User user;
  user.set_uid(credentials.uid);
  user.set_gid(credentials.gid);
  user.mutable_groups()->Add(credentials.groups.begin(), credentials.groups.end());
  user.set_name(to_valid_utf8(name));
  return user;
}

inline Credentials credentials_of(const v1::User& user) {
  Credentials credentials{user.uid(), user.gid(), {user.groups().begin(), user.groups().end()}};
  std::ranges::sort(credentials.groups);
  return credentials;
}

}  // namespace rankd
