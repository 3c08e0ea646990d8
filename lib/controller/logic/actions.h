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
// Stands for the public API where a client names its link.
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

// A job's record under `key` is replaced, or removed. All its records go when the job ends.
struct RankRequestChange {
  JobId job;
  std::string key;
  std::optional<wire::RankRequestRecord> record;
};

// What the site's records say of a job that has ended.
struct JobAccount {
  JobId job;
  // What it adds to its user's sums.
  v1::DailyUsage usage;
  // Unset where there is no accounting file.
  std::optional<wire::Account> line;
};

// A controller's note that it is about to write a job's line to its accounting file.
struct AccountClaim {
  JobId job;
  // Names the file. Controllers that share the file have the same name for it.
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
  // The store gives them their offsets.
  std::vector<v1::ClusterEvent> cluster_events;
  std::vector<JobAccount> accounts;
  std::vector<AccountClaim> account_claims;
  // The jobs whose lines have reached the accounting file.
  std::vector<JobId> accounted_jobs;
  std::vector<std::string> revoked_certificates;
  // The store has lost some of its past, so its numbers go on from these, and its events from an
  // offset that no client can have.
  std::optional<wire::NumberMark> number_floor;
  // The running jobs that may have ended in that lost past, and those of them that all their nodes
  // have since been found to have.
  std::vector<JobId> doubted_jobs;
  std::vector<JobId> confirmed_jobs;
  // The cluster's name in its NumberMarks, for a store that has none yet.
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

// Whether the reply is to a request whose effect the controller cannot take back. If the commit
// fails, such a reply waits for the next one, because a refusal would be untrue.
bool confirms_an_effect(const wire::Reply& reply);

// The host commits the changes, and only then sends the messages, in order. So nobody ever hears of
// something that a crash could undo.
struct Actions {
  using Message = std::pair<LinkId, wire::ToNode>;

  void reply(ClientId client, wire::Reply answer) {
    wire::ClientReply& message = *send(client.link).mutable_client_reply();
    message.set_client(client.serial);
    *message.mutable_reply() = std::move(answer);
  }
  // The list to which the client's next events are added. They share a message with those before
  // them, unless something else has gone to their link.
  wire::Events& events_for(ClientId client);
  wire::ToNode& send(LinkId link) { return messages.emplace_back(link, wire::ToNode()).second; }
  wire::ToNode& send_now(LinkId link) { return urgent.emplace_back(link, wire::ToNode()).second; }
  void give_up_claim(LinkId link, JobId job) {
    *send_now(link).mutable_claim() = to_wire(ClaimRelease{job});
  }
  // Takes out every change and message about these jobs.
  void remove_jobs(const std::set<JobId>& jobs);

  Changes changes;
  std::vector<Message> messages;
  // Messages that depend on no change, which the host sends without waiting for the commit.
  std::vector<Message> urgent;
  // Links that the controller has given up, for the host to close.
  std::vector<LinkId> dropped;
  // Requests for a backup that have the right to one, for the host to answer.
  std::vector<std::pair<ClientId, wire::BackupRequest>> backups;
  // The administrators who wait for old environments to be erased, for the host to answer.
  std::vector<ClientId> erasures;
  // The nodes whose state has changed, which is not stored.
  std::set<std::string> changed_nodes;
  // Lines for the operator's log.
  std::vector<std::string> log;
};

}  // namespace rankd
