#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"

namespace rankd {

// Users' names and groups, for a loop that must not wait for a directory server. Each user is
// looked up on a thread of their own, so that a slow one delays nobody else. A name is only for
// people to read, so the uid stands in for a name that is late. Only its loop may call it, and it
// must last until the process exits.
class UserNames {
 public:
  struct Entry {
    std::string name;
    // Empty for a user who is not in the database, or whose first look-up is late.
    std::vector<gid_t> groups;
  };
  using OnName = std::move_only_function<void(const Entry& entry)>;

  explicit UserNames(Loop& loop) : loop_(loop) {}
  UserNames(const UserNames&) = delete;

  // Calls back at once for a user who has been asked for before, and otherwise within 2 s.
  void find(uid_t uid, OnName on_name);

 private:
  struct User {
    // The entry has no name until the first look-up is over or late.
    Entry entry;
    // When to look again. Never while a look-up is under way.
    int64_t stale_ns = 0;
    std::vector<OnName> waiting;
    std::optional<Timer> limit;
  };

  void look_up(uid_t uid);
  void settle(uid_t uid, Entry entry);

  Loop& loop_;
  std::map<uid_t, User> users_;
};

}  // namespace rankd
