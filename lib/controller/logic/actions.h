// What passes between the controller's logic and the process that hosts it.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "lib/model/job/claims.h"
#include "lib/model/job/events.h"
#include "rankd/wire/node.pb.h"
#include "rankd/wire/records.pb.h"

namespace rankd {

// One connection of one node. The host never uses a number twice.
using LinkId = Id<struct LinkTag, uint64_t>;
// The link of every client of the public API.
inline constexpr LinkId kApiLink;

struct ClientId {
  LinkId link;
  uint64_t serial = 0;
  auto operator<=>(const ClientId&) const = default;
};

// A job's event in serialized form, in which it takes a fifth of the memory, and is far quicker to
// copy and to free.
struct PackedEvent {
  explicit PackedEvent(const v1::JobEvent& event)
      : job(event.job()),
        offset(event.offset()),
        kind(event.kind_case()),
        bytes(event.SerializeAsString()) {}

  v1::JobEvent unpack() const { return unpack_event(bytes); }

  JobId job;
  uint64_t offset;
  v1::JobEvent::KindCase kind;
  std::string bytes;
};

// Replaces or removes the job's record under `key`. The store deletes all of a job's records when
// the job ends.
struct RankRequestChange {
  JobId job;
  std::string key;
  std::optional<wire::RankRequestRecord> record;
};

// What the site's records say of a job that has ended.
struct JobAccount {
  JobId job;
  // What the job adds to its user's daily sums.
  v1::DailyUsage usage;
  // Unset where there is no accounting file.
  std::optional<wire::Account> line;
};

// A controller's promise, kept in the store, to write a job's line to its own accounting file.
struct AccountClaim {
  JobId job;
  // The accounting file's random name. Controllers that share the file have the same name for it.
  std::string file;
  // The controller's epoch, and the time of the claim.
  uint64_t epoch = 0;
  int64_t time_ns = 0;
};

// What the host must commit to the store before it sends the messages.
struct Changes {
  std::vector<wire::JobHeader> new_jobs;
  std::vector<PackedEvent> events;
  std::vector<RankRequestChange> rank_requests;
  std::vector<v1::JobSummary> ended_jobs;
  // The store removes these before it writes `nodes`, since a forgotten node may join again at
  // once.
  std::vector<std::string> forgotten_nodes;
  std::vector<wire::StoredNode> nodes;
  std::vector<wire::StoredAllocation> allocations;
  // The store assigns these events their offsets.
  std::vector<v1::ClusterEvent> cluster_events;
  std::vector<JobAccount> accounts;
  std::vector<AccountClaim> account_claims;
  // The jobs whose lines have reached the accounting file.
  std::vector<JobId> accounted_jobs;
  std::vector<std::string> revoked_certificates;
  // Set when the store turns out to be new or an old copy. Job and allocation ids then continue
  // from these, and cluster events from an offset that no client can have seen.
  std::optional<wire::IssuedIds> number_floor;
  // A running job is doubted if it may have ended in the time that the store has lost. The job is
  // confirmed once all of its nodes have said whether they still have it.
  std::vector<JobId> doubted_jobs;
  std::vector<JobId> confirmed_jobs;
  // The name that the cluster puts on its highest issued ids. Set only for a store that has no name
  // yet.
  std::string cluster;

  bool empty() const {
    return events.empty() && rank_requests.empty() && ended_jobs.empty() &&
           forgotten_nodes.empty() && nodes.empty() && allocations.empty() &&
           cluster_events.empty() && accounted_jobs.empty() && revoked_certificates.empty() &&
           !number_floor && account_claims.empty() && doubted_jobs.empty() &&
           confirmed_jobs.empty() && cluster.empty();
  }
  void forget_node(const std::string& name);
};

// What the controller has decided. The host commits the changes, and only then sends the messages,
// in order. So nobody ever hears of something that a crash could undo.
struct Actions {
  using Message = std::pair<LinkId, wire::ToNode>;

  void reply(ClientId client, wire::Reply answer) {
    wire::ClientReply& message = *send(client.link).mutable_client_reply();
    message.set_client(client.serial);
    *message.mutable_reply() = std::move(answer);
  }
  // The list to which the client's next events are added. New events join the client's last
  // message, unless another message has gone to the same link since.
  wire::Events& events_for(ClientId client);
  wire::ToNode& send(LinkId link) { return messages.emplace_back(link, wire::ToNode()).second; }
  wire::ToNode& send_now(LinkId link) { return urgent.emplace_back(link, wire::ToNode()).second; }
  void give_up_claim(LinkId link, JobId job) {
    *send_now(link).mutable_claim() = to_wire(ClaimRelease{job});
  }
  // Removes every change and message about these jobs.
  void remove_jobs(const std::set<JobId>& jobs);

  Changes changes;
  std::vector<Message> messages;
  // Messages that depend on no change, which the host sends without waiting for the commit.
  std::vector<Message> urgent;
  // Links that the controller has given up, for the host to close.
  std::vector<LinkId> dropped;
  // Authorized requests for a backup, for the host to answer.
  std::vector<std::pair<ClientId, wire::BackupRequest>> backups;
  // The administrators who wait for old environments to be erased, for the host to answer.
  std::vector<ClientId> erasures;
  // The nodes whose state has changed. A node's state is not stored, but it makes a cluster event.
  std::set<std::string> changed_nodes;
  // Lines for the operator's log.
  std::vector<std::string> log;
};

}  // namespace rankd
