#include "lib/shepherd/pmi/pmi_server.h"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "lib/base/os/clock.h"
#include "lib/base/os/loopback.h"
#include "lib/shepherd/pmi/leftover_memory.h"

namespace rankd {

PmiServer::PmiServer(Loop& loop, WireupEngine& engine) : loop_(loop), engine_(engine) {
  put_pmi_job_pairs(engine);
}

// Intel MPI cannot look up 127.0.0.1 on a host that has no other IPv4 address.
bool uses_pmi_port(const JobMap& map) {
  if (!is_lone_task(map)) return false;
  const v1::JobSpec& spec = map.launch.spec();
  const auto is_intels = [](std::string_view entry) { return entry.starts_with("I_MPI_"); };
  if (spec.placement().dialect() != v1::DIALECT_INTEL &&
      std::ranges::none_of(spec.environment(), is_intels))
    return true;
  const addrinfo hints{.ai_flags = AI_ADDRCONFIG | AI_NUMERICHOST, .ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (getaddrinfo("127.0.0.1", nullptr, &hints, &found) != 0) return false;
  freeaddrinfo(found);
  return true;
}

Result<Fd> PmiServer::open(Rank rank) {
  FdPair ends = RANKD_TRY(make_socket_pair());
  add_client(rank, std::move(ends.read));
  return std::move(ends.write);
}

Result<std::string> PmiServer::open_port(Rank rank) {
  LoopbackListener listener = RANKD_TRY(listen_on_loopback());
  acceptor_.emplace(loop_, std::move(listener.socket), [this, rank](Fd socket) {
    if (is_from_our_user(socket.get())) add_client(rank, std::move(socket));
  });
  return fmt::format("PMI_PORT=127.0.0.1:{}", listener.port);
}

void PmiServer::add_client(Rank rank, Fd socket) {
  // A client waits for each reply before it asks again, so the socket has room.
  const auto reply = [fd = socket.get()](const std::string& line) {
    send(fd, line.data(), line.size(), MSG_NOSIGNAL);
  };
  const ClientKey key(rank, ++last_client_);
  clients_.emplace(key, Client{FdWatch(loop_, std::move(socket), [this, key] { read(key); }),
                               PmiStream(engine_, node_attributes_, rank, reply)});
}

void PmiServer::close(Rank rank) {
  acceptor_.reset();
  for (auto next = clients_.lower_bound({rank, 0});
       next != clients_.end() && next->first.first == rank;) {
    const ClientKey key = next++->first;
    while (read(key)) {
    }
    clients_.erase(key);
  }
  if (clients_.empty()) remove_leftover_memory(engine_);
}

bool PmiServer::read(ClientKey key) {
  Client& client = clients_.at(key);
  std::array<char, 4096> block;
  const ssize_t count = recv(client.watch.fd().get(), block.data(), block.size(), MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count > 0) {
    const Result<> fed =
        client.stream.feed({block.data(), static_cast<size_t>(count)}, monotonic_ns());
    if (fed) return true;
    engine_.reject(key.first, fed.error());
  }
  clients_.erase(key);
  return false;
}

}  // namespace rankd
