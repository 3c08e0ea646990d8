#include "daemon/shepherd/pmi_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "lib/base/text.h"
#include "lib/os/clock.h"

namespace rankd {
namespace {

constexpr size_t kLongestValue = 1024;
// MPICH 4 reads a whole reply into 1,024 bytes.
constexpr size_t kLongestMapping = 960;
constexpr size_t kLongestRequest = 64 << 10;

// Tells the library which ranks share a node. MPICH would repeat a short list until every rank is
// dealt, but Intel MPI does not, so every round is written out.
std::string process_mapping(const wire::Layout& layout) {
  std::string text = "(vector";
  for (const wire::Layout::Block& block : layout.blocks()) {
    for (uint32_t round = 0; round < block.rounds(); ++round) {
      text += fmt::format(",({},{},{})", block.first_node(), block.nodes(), block.ranks());
      // Without a mapping the library compares host names instead.
      if (text.size() > kLongestMapping) return {};
    }
  }
  return text + ")";
}

// MPICH 5 names a node's shared memory after the FNV-1a hash of the store's name, and leaves it
// there if the job ends without MPI_Finalize.
void remove_mpich_memory(std::string_view store_name, uint32_t node) {
  uint32_t hash = 2166136261;
  for (const unsigned char letter : store_name) hash = (hash ^ letter) * 16777619;
  for (const char* kind : {"shm", "vci"}) {
    unlink(fmt::format("/dev/shm/mpich_{}_{:x}_{}", kind, hash, node).c_str());
  }
}

// Intel MPI broadcasts the path of its own in hexadecimal, and leaves the file if the job ends
// inside MPI_Init.
void remove_intel_memory(std::string_view broadcast) {
  std::string path;
  for (size_t at = 0; at < broadcast.size(); at += 2) {
    path += static_cast<char>(parse_number<uint8_t>(broadcast.substr(at, 2), 16).value_or(0));
  }
  constexpr std::string_view kPrefix = "/dev/shm/Intel_MPI_";
  if (path.starts_with(kPrefix) && path.rfind('/') < kPrefix.size()) unlink(path.c_str());
}

}  // namespace

PmiServer::PmiServer(Loop& loop, const JobMap& map, Wireup& wireup)
    : loop_(loop),
      map_(map),
      wireup_(wireup),
      // Libraries name shared memory after it, so it must differ between jobs and be no secret.
      store_name_(fmt::format("rankd_{}_{:x}", map.launch.job(),
                              std::hash<std::string>()(map.launch.name_space()) & 0xffffffff)) {
  if (std::string mapping = process_mapping(map.launch.layout()); !mapping.empty()) {
    pairs_["PMI_process_mapping"] = std::move(mapping);
  }
}

Result<Fd> PmiServer::open(uint32_t local) {
  FdPair ends = RANKD_TRY(make_socket_pair());
  clients_[local].watch.emplace(loop_, std::move(ends.read), [this, local] { read(local); });
  return std::move(ends.write);
}

void PmiServer::close(uint32_t local) {
  while (clients_.contains(local) && read(local)) {
  }
  clients_.erase(local);
  if (!clients_.empty()) return;
  remove_mpich_memory(store_name_, map_.launch.node());
  for (auto pair = pairs_.lower_bound("-bcast-");
       pair != pairs_.end() && pair->first.starts_with("-bcast-"); ++pair) {
    remove_intel_memory(pair->second);
  }
}

bool PmiServer::read(uint32_t local) {
  Client& client = clients_.at(local);
  std::array<char, 4096> block;
  const ssize_t count = recv(client.watch->fd().get(), block.data(), block.size(), 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count <= 0 || client.received.size() > kLongestRequest) {
    clients_.erase(local);
    return false;
  }
  client.received.append(block.data(), count);
  for (size_t end; (end = client.received.find('\n')) != std::string::npos;
       client.received.erase(0, end + 1)) {
    std::string_view line = std::string_view(client.received).substr(0, end);
    if (client.skipping || line.starts_with("mcmd=")) {
      client.skipping = line != "endcmd";
      if (!client.skipping) reply(local, "cmd=spawn_result rc=1 msg=not_supported");
      continue;
    }
    Fields fields;
    // These come last, and may hold spaces.
    for (const std::string_view key : {" value=", " message="}) {
      const size_t at = line.find(key);
      if (at == std::string_view::npos) continue;
      fields[key.substr(1, key.size() - 2)] = line.substr(at + key.size());
      line = line.substr(0, at);
    }
    for (const std::string_view word : split_words(line)) {
      const size_t equals = word.find('=');
      if (equals != std::string_view::npos)
        fields[word.substr(0, equals)] = word.substr(equals + 1);
    }
    if (const std::string text = answer(local, fields); !text.empty()) reply(local, text);
  }
  return true;
}

std::string PmiServer::answer(uint32_t local, Fields& fields) {
  const Rank rank = map_.rank(local);
  const std::string_view command = fields["cmd"];
  if (command == "init") {
    const bool known = fields["pmi_version"] == "1";
    if (known) wireup_.connected(rank);
    return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}", known ? 0 : -1);
  }
  if (command == "get_maxes") {
    return fmt::format("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max={}", kLongestValue);
  }
  if (command == "get_appnum") return fmt::format("cmd=appnum appnum={}", map_.app(rank));
  if (command == "get_my_kvsname") return "cmd=my_kvsname kvsname=" + store_name_;
  if (command == "get_universe_size") {
    return fmt::format("cmd=universe_size size={}", map_.universe_size());
  }
  if (command == "put") {
    pairs_.insert_or_assign(std::string(fields["key"]), std::string(fields["value"]));
    new_pairs_ += fmt::format("{} {}\n", fields["key"], fields["value"]);
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "get") {
    const auto found = pairs_.find(fields["key"]);
    if (found == pairs_.end()) return "cmd=get_result rc=-1 msg=key_not_found value=unknown";
    return "cmd=get_result rc=0 msg=success value=" + found->second;
  }
  if (command == "barrier_in") {
    enter_barrier(local);
    return {};
  }
  if (command == "finalize") {
    wireup_.finalized(rank);
    return "cmd=finalize_ack";
  }
  if (command == "abort") {
    wireup_.aborted(rank, parse_number<int>(fields["exitcode"]).value_or(1), fields["message"],
                    monotonic_ns());
    return {};
  }
  // The answers to publish_name and its kin are called publish_result and so on.
  return fmt::format("cmd={}_result rc=1 msg=not_supported", command.substr(0, command.find('_')));
}

void PmiServer::reply(uint32_t local, const std::string& line) {
  const auto found = clients_.find(local);
  if (found == clients_.end()) return;
  // A client waits for each reply before it asks again, so the socket has room.
  const std::string whole = line + '\n';
  send(found->second.watch->fd().get(), whole.data(), whole.size(), MSG_NOSIGNAL);
}

void PmiServer::enter_barrier(uint32_t local) {
  in_barrier_.push_back(local);
  if (barriers_fail_) fail_barriers();
  if (in_barrier_.size() != map_.local_size()) return;
  wireup_.fence("pmi", map_.all_ranks(), std::exchange(new_pairs_, {}),
                [this](const std::optional<std::string>& data) { leave_barrier(data); });
}

void PmiServer::leave_barrier(const std::optional<std::string>& pairs) {
  if (!pairs) {
    fail_barriers();
    return;
  }
  for (const std::string_view line : split(*pairs, '\n')) {
    const size_t space = line.find(' ');
    if (space == std::string_view::npos) continue;
    pairs_[std::string(line.substr(0, space))] = line.substr(space + 1);
  }
  for (const uint32_t member : std::exchange(in_barrier_, {})) reply(member, "cmd=barrier_out");
}

void PmiServer::fail_barriers() {
  barriers_fail_ = true;
  for (const uint32_t member : std::exchange(in_barrier_, {})) {
    reply(member, "cmd=barrier_out rc=-1 msg=a_rank_has_died");
  }
}

}  // namespace rankd
