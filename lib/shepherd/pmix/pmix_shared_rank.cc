#include "lib/shepherd/pmix/pmix_shared_rank.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "lib/base/os/signals_blocked.h"

namespace rankd {
namespace {

// A task's programs may overlap without end. Above this many kept sockets, the server is told at
// the first safe moment, so that the shepherd's descriptors do not run out.
constexpr size_t kMostUnannounced = 256;

// Keeps the relays' sockets to the server open after their clients have gone. A client is known by
// that socket's number.
class Departures {
 public:
  void arrive() {
    const std::scoped_lock lock(mutex_);
    ++present_;
  }

  // Call this before the request is passed on, so that the server sees every earlier close first.
  void note_request(int client) {
    const std::scoped_lock lock(mutex_);
    busy_[client] = false;
  }

  void note_answer(int client) {
    const std::scoped_lock lock(mutex_);
    if (const auto entry = busy_.find(client); entry != busy_.end() && !entry->second)
      busy_.erase(entry);
  }

  void finalize() {
    const std::scoped_lock lock(mutex_);
    ++finalized_;
    for (auto& [client, may_have_finalized] : busy_) may_have_finalized = true;
  }

  void depart(Fd to_server) {
    const std::scoped_lock lock(mutex_);
    busy_.erase(to_server.get());
    unannounced_.push_back(std::move(to_server));
    if (--present_ > 0 && (unannounced_.size() < kMostUnannounced || !busy_.empty())) return;
    // Nothing says which of them have finalized, so one that has not keeps them all open.
    if (finalized_ < unannounced_.size())
      std::ranges::move(unannounced_, std::back_inserter(never_announced_));
    finalized_ = 0;
    unannounced_.clear();
  }

 private:
  std::mutex mutex_;
  size_t present_ = 0;
  size_t finalized_ = 0;
  // The clients that wait for an answer, which may be to a fence, or that may be among
  // `finalized_`. The value is true for the latter.
  std::map<int, bool> busy_;
  std::vector<Fd> unannounced_;
  std::vector<Fd> never_announced_;
};

// Each relay's thread has a reference too, since it may still run while the process exits.
std::shared_ptr<Departures> departures() {
  static const auto kDepartures = std::make_shared<Departures>();
  return kDepartures;
}

// Returns false once either socket has closed.
bool copy_some(int from, int to) {
  std::array<char, 16 << 10> block;
  const ssize_t count = recv(from, block.data(), block.size(), 0);
  return count > 0 && send(to, block.data(), count, MSG_NOSIGNAL) == count;
}

void copy_until_closed(int client, int server, Departures& departures) {
  std::array<pollfd, 2> ends{{{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}}};
  for (;;) {
    if (poll(ends.data(), ends.size(), -1) < 0) continue;
    if (ends[1].revents != 0) {
      departures.note_answer(server);
      if (!copy_some(server, client)) return;
    }
    if (ends[0].revents != 0) {
      departures.note_request(server);
      if (!copy_some(client, server)) return;
    }
    // As in our writev(), which the server now calls on another socket.
    const int on = 1;
    setsockopt(client, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof(on));
  }
}

}  // namespace

Fd relay_shared_rank(Fd client) {
  Result<FdPair> pair = make_socket_pair();
  if (!pair) return client;
  departures()->arrive();
  const SignalsBlocked for_the_thread;
  std::thread([shared = departures(), client = std::move(client),
               to_server = std::move(pair->write)]() mutable {
    copy_until_closed(client.get(), to_server.get(), *shared);
    shared->depart(std::move(to_server));
  }).detach();
  return std::move(pair->read);
}

void count_finalized_client() { departures()->finalize(); }

}  // namespace rankd
