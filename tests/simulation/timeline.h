// Imagined time, chance and connections. One seed gives one history, on any machine.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>

#include "lib/base/core/time.h"
#include "lib/net/channel/channel.h"

namespace rankd {

class Timeline {
 public:
  using Step = std::function<void()>;

  explicit Timeline(uint64_t seed) : dice_(seed) {}

  int64_t now_ns() const { return now_ns_; }
  // Steps of one moment keep their order.
  void at(int64_t time_ns, Step step) {
    steps_.emplace(std::max(time_ns, now_ns_), std::move(step));
  }
  void after(int64_t delay_ns, Step step) { at(now_ns_ + delay_ns, std::move(step)); }
  void run_for(int64_t duration_ns) {
    const int64_t end_ns = now_ns_ + duration_ns;
    while (!steps_.empty() && steps_.begin()->first <= end_ns) {
      const auto step = steps_.extract(steps_.begin());
      now_ns_ = step.key();
      step.mapped()();
    }
    now_ns_ = end_ns;
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(dice_() % limit); }
  bool one_in(int64_t count) { return below(count) == 0; }
  // Usually short, and now and then long enough for much else to happen.
  int64_t latency() { return below(one_in(10) ? 150 * kMillisecond : 2 * kMillisecond); }

 private:
  std::mt19937_64 dice_;
  int64_t now_ns_ = 1000 * kSecond;
  std::multimap<int64_t, Step> steps_;
};

// One run of a process. The steps that it guards do nothing once it has ended.
class Lifetime {
 public:
  void end() { token_ = std::make_shared<char>(); }
  Timeline::Step guard(Timeline::Step step) const {
    return [token = std::weak_ptr(token_), step = std::move(step)] {
      if (!token.expired()) step();
    };
  }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

// Ticks one channel for as long as it is not settled.
class ChannelTicker {
 public:
  ChannelTicker(Timeline& time, const Lifetime& life) : time_(time), life_(life) {}

  void keep_ticking(Channel& channel) {
    if (channel.settled() || std::exchange(is_set_, true)) return;
    time_.after(Channel::kTickMs * kMillisecond, life_.guard([this, &channel] {
      is_set_ = false;
      channel.tick();
      keep_ticking(channel);
    }));
  }

 private:
  Timeline& time_;
  const Lifetime& life_;
  bool is_set_ = false;
};

// One direction of a stream: it keeps order, holds messages while the cable is cut, and delivers
// some twice.
class Pipe {
 public:
  Pipe(Timeline& time, const int64_t& cut_until_ns) : time_(time), cut_until_ns_(cut_until_ns) {}

  void carry(const Timeline::Step& arrival) {
    last_ns_ = std::max({last_ns_, cut_until_ns_, time_.now_ns() + time_.latency()});
    time_.at(last_ns_, arrival);
    if (time_.one_in(10)) time_.at(last_ns_, arrival);
  }

 private:
  Timeline& time_;
  const int64_t& cut_until_ns_;
  int64_t last_ns_ = 0;
};

}  // namespace rankd
