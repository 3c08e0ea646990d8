#include "lib/node/routing/user_names.h"

#include "lib/base/core/time.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/users.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kLongestNameWait(2);
constexpr int64_t kNameLifetime = 60 * kSecond;
// Each holds a connection that no other limit counts yet.
constexpr size_t kMostWaitingForName = 1024;

}  // namespace

void UserNames::find(uid_t uid, OnName on_name) {
  User& user = users_[uid];
  if (user.stale_ns <= monotonic_ns()) look_up(uid);
  if (user.waiting.size() >= kMostWaitingForName) settle(uid, {std::to_string(uid)});
  if (!user.entry.name.empty()) {
    on_name(user.entry);
    return;
  }
  user.waiting.push_back(std::move(on_name));
  if (user.limit) return;
  user.limit.emplace(loop_, [this, uid] { settle(uid, {std::to_string(uid)}); });
  user.limit->start(kLongestNameWait);
}

void UserNames::look_up(uid_t uid) {
  users_.at(uid).stale_ns = kNever;
  run_on_own_thread([this, uid] {
    Entry entry{user_name(uid)};
    entry.groups = find_user(entry.name).value_or(Credentials()).groups;
    loop_.post([this, uid, entry = std::move(entry)] {
      users_.at(uid).stale_ns = monotonic_ns() + kNameLifetime;
      settle(uid, entry);
    });
  });
}

void UserNames::settle(uid_t uid, Entry entry) {
  User& user = users_.at(uid);
  user.entry = std::move(entry);
  user.limit.reset();
  for (OnName& on_name : std::exchange(user.waiting, {})) on_name(user.entry);
}

}  // namespace rankd
