#include "lib/pmi/pmi_server.h"

#include <sys/socket.h>

#include <array>

#include "lib/os/clock.h"
#include "lib/pmi/leftover_memory.h"

namespace rankd {

PmiServer::PmiServer(Loop& loop, WireupEngine& engine) : loop_(loop), engine_(engine) {
  put_pmi_job_pairs(engine);
}

Result<Fd> PmiServer::open(Rank rank) {
  FdPair ends = RANKD_TRY(make_socket_pair());
  // A client waits for each reply before it asks again, so the socket has room.
  const auto reply = [socket = ends.read.get()](const std::string& line) {
    send(socket, line.data(), line.size(), MSG_NOSIGNAL);
  };
  clients_.emplace(rank, Client{FdWatch(loop_, std::move(ends.read), [this, rank] { read(rank); }),
                                PmiStream(engine_, node_attributes_, rank, reply)});
  return std::move(ends.write);
}

void PmiServer::close(Rank rank) {
  while (clients_.contains(rank) && read(rank)) {
  }
  clients_.erase(rank);
  if (clients_.empty()) remove_leftover_memory(engine_);
}

bool PmiServer::read(Rank rank) {
  Client& client = clients_.at(rank);
  std::array<char, 4096> block;
  const ssize_t count = recv(client.watch.fd().get(), block.data(), block.size(), 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count > 0) {
    const Result<> fed =
        client.stream.feed({block.data(), static_cast<size_t>(count)}, monotonic_ns());
    if (fed) return true;
    engine_.reject(rank, fed.error());
  }
  clients_.erase(rank);
  return false;
}

}  // namespace rankd
