#include "lib/routing/user_names.h"

#include "lib/base/time.h"
#include "lib/loop/worker.h"
#include "lib/os/clock.h"
#include "lib/os/users.h"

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
  if (user.waiting.size() >= kMostWaitingForName) settle(uid, std::to_string(uid));
  if (!user.name.empty()) {
    on_name(user.name);
    return;
  }
  user.waiting.push_back(std::move(on_name));
  if (user.limit) return;
  user.limit.emplace(loop_, [this, uid] { settle(uid, std::to_string(uid)); });
  user.limit->start(kLongestNameWait);
}

void UserNames::look_up(uid_t uid) {
  users_.at(uid).stale_ns = kNever;
  run_on_own_thread([this, uid] {
    loop_.post([this, uid, name = user_name(uid)] {
      users_.at(uid).stale_ns = monotonic_ns() + kNameLifetime;
      settle(uid, name);
    });
  });
}

void UserNames::settle(uid_t uid, std::string name) {
  User& user = users_.at(uid);
  user.name = std::move(name);
  user.limit.reset();
  for (OnName& on_name : std::exchange(user.waiting, {})) on_name(user.name);
}

}  // namespace rankd
