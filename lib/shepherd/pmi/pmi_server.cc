#include "lib/shepherd/pmi/pmi_server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/loopback.h"
#include "lib/shepherd/pmi/leftover_memory.h"

namespace rankd {
namespace {

// Intel MPI cannot look up 127.0.0.1 on a host that has no other IPv4 address.
bool can_libraries_reach_a_port(const v1::JobSpec& spec) {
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

}  // namespace

PmiServer::PmiServer(Loop& loop, WireupEngine& engine) : loop_(loop), engine_(engine) {
  put_pmi_job_pairs(engine);
  constexpr std::string_view kSetting = "RANKD_PMI_PORT=";
  for (const std::string& entry : engine.map().launch.spec().environment()) {
    if (entry.starts_with(kSetting)) port_setting_ = entry.substr(kSetting.size());
  }
}

Result<bool> PmiServer::needs_port(const Wrappers& wrappers) {
  if (port_setting_ == "0" || port_setting_ == "1") return port_setting_ == "1";
  if (!port_setting_.empty())
    return fail("RANKD_PMI_PORT: \"{:.40}\" is not 0 or 1", port_setting_);
  if (!wrappers.may_close_descriptors && !is_lone_task(engine_.map())) return false;
  if (!can_reach_port_) can_reach_port_ = can_libraries_reach_a_port(engine_.map().launch.spec());
  return *can_reach_port_;
}

Result<Fd> PmiServer::open(Rank rank) {
  FdPair ends = RANKD_TRY(make_socket_pair());
  add_client(rank, std::move(ends.read));
  open_ranks_.insert(rank);
  return std::move(ends.write);
}

Result<std::string> PmiServer::open_port(Rank rank) {
  if (!acceptor_) {
    LoopbackListener listener = RANKD_TRY(listen_on_loopback());
    port_ = listener.port;
    acceptor_.emplace(loop_, std::move(listener.socket),
                      std::bind_front(&PmiServer::handle_connection, this));
  }
  open_ranks_.insert(rank);
  return fmt::format("PMI_PORT=127.0.0.1:{}", port_);
}

void PmiServer::handle_connection(Fd socket) {
  if (!is_from_our_user(socket.get())) return;
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  const JobMap& map = engine_.map();
  add_client(map.size() == 1 ? std::optional(map.rank(0)) : std::nullopt, std::move(socket));
}

// Whether a program of the rank is between MPI_Init and MPI_Finalize. A second one, such as an MPI
// tool that the first runs, would enter the job's barriers in its place.
bool PmiServer::is_taken(Rank rank) {
  bool has_client = false;
  for (const ClientId id : clients_of(rank)) {
    while (read(id)) {
    }
    has_client |= clients_.contains(id);
  }
  return has_client && engine_.phases().of(rank) != v1::PHASE_FINALIZED;
}

std::vector<PmiServer::ClientId> PmiServer::clients_of(Rank rank) const {
  std::vector<ClientId> ids;
  for (auto next = clients_of_ranks_.lower_bound({rank, 0});
       next != clients_of_ranks_.end() && next->first == rank; ++next) {
    ids.push_back(next->second);
  }
  return ids;
}

void PmiServer::add_client(std::optional<Rank> rank, Fd socket) {
  // A client waits for each reply before it asks again, so the socket has room.
  const auto reply = [fd = socket.get()](const std::string& line) {
    send(fd, line.data(), line.size(), MSG_NOSIGNAL);
  };
  const ClientId id = ++last_client_;
  clients_.emplace(id, Client{FdWatch(loop_, std::move(socket), [this, id] { read(id); }),
                              PmiStream(engine_, node_attributes_, rank, reply)});
  if (rank) clients_of_ranks_.emplace(*rank, id);
}

void PmiServer::remove_client(ClientId id) {
  const auto entry = clients_.extract(id);
  if (const std::optional<Rank> rank = entry ? entry.mapped().stream.rank() : std::nullopt)
    clients_of_ranks_.erase({*rank, id});
}

void PmiServer::close(Rank rank) {
  for (const ClientId id : clients_of(rank)) {
    while (read(id)) {
    }
    remove_client(id);
  }
  open_ranks_.erase(rank);
  if (!open_ranks_.empty()) return;
  acceptor_.reset();
  remove_leftover_memory(engine_);
}

bool PmiServer::read(ClientId id) {
  Client& client = clients_.at(id);
  std::array<char, 4096> block;
  const ssize_t count = recv(client.watch.fd().get(), block.data(), block.size(), MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count > 0) {
    const bool was_known = client.stream.rank().has_value();
    const Result<> fed =
        client.stream.feed({block.data(), static_cast<size_t>(count)}, monotonic_ns());
    const std::optional<Rank> rank = client.stream.rank();
    const bool is_admitted =
        was_known || !rank || (open_ranks_.contains(*rank) && !is_taken(*rank));
    if (rank && is_admitted) clients_of_ranks_.emplace(*rank, id);
    if (fed && is_admitted) return true;
    // A caller that names no rank may be any program of the user's, and must not end the job.
    if (rank && is_admitted) engine_.reject(*rank, fed.error());
  }
  remove_client(id);
  return false;
}

}  // namespace rankd
