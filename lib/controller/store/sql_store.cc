#include "lib/controller/store/sql_store.h"

#include <algorithm>

#include "lib/controller/store/sealed_rows.h"
#include "lib/controller/store/stored_accounts.h"
#include "lib/controller/store/stored_variables.h"
#include "lib/model/job/daily_usage.h"

namespace rankd {
namespace {

using Row = Database::Row;

// The table `marks` has highest issued ids, in rows with these names.
constexpr std::string_view kFloorRow = "floor";
constexpr std::string_view kBackupRow = "backup";
constexpr std::string_view kProbeRow = "probe";
constexpr std::string_view kClusterRow = "cluster";

// It writes even where the value is the same.
Result<> write_issued_ids(Database& database, std::string_view name, const wire::IssuedIds& ids) {
  RANKD_TRY(database.run("DELETE FROM marks WHERE name = $1", {name}));
  return database.run("INSERT INTO marks VALUES ($1, $2)", {name, seal(ids)});
}

class SqlStore : public Store {
 public:
  explicit SqlStore(std::unique_ptr<Database> database)
      : owned_(std::move(database)), database_(*owned_) {}

  Result<StoredState> load() override;
  Result<StoredJob> load_job(JobId job) override;
  Result<std::optional<JobId>> find_job(uint32_t uid, const std::string& key) override;
  Result<std::optional<uint64_t>> find_allocation(const std::string& key) override;
  Result<std::vector<v1::JobSummary>> list_ended_jobs(JobId before, size_t count) override;
  Result<std::vector<v1::DailyUsage>> list_usage(int64_t first, int64_t end, size_t count) override;
  Result<uint64_t> last_cluster_event() override;
  Result<std::vector<v1::ClusterEvent>> list_cluster_events(uint64_t offset, size_t count) override;
  Result<> commit(std::span<const Changes* const> changes) override;
  Result<bool> prune(int64_t now_ns, const Retention& retention) override;
  Result<> reserve_room() override { return database_.reserve_room(); }
  Result<> upgrade() override { return move_variables_out_of_events(database_); }
  Result<> scrub_keys() override { return database_.purge(Database::Purge::kVariableKeys); }
  Result<ErasureStep> erase_old_variables(EventPlace from) override {
    return erase_variables_in_events(database_, from);
  }

 private:
  Result<> load_numbers(StoredState& state);
  Result<> write_cluster(const Changes& changes);
  Result<> write_jobs(const Changes& changes);
  Result<> write_event(const PackedEvent& event);
  Result<> write_records(const Changes& changes);
  Result<> write_node(wire::StoredNode node);
  Result<> write_usage(const v1::DailyUsage& more);
  Result<> read(std::string_view sealed, google::protobuf::MessageLite& message) const {
    return unseal(database_, sealed, message);
  }

  // The first column of each row.
  template <typename Message>
  Result<std::vector<Message>> read_all(const char* sql,
                                        std::initializer_list<Database::Value> values = {}) {
    std::vector<Message> all;
    RANKD_TRY(database_.run(
        sql, values, [&](const Row& row) { return read(row.bytes(0), all.emplace_back()); }));
    return all;
  }

  std::unique_ptr<Database> owned_;
  Database& database_;
};

Result<> SqlStore::load_numbers(StoredState& state) {
  state.last_job = RANKD_TRY(database_.number("SELECT max(id) FROM jobs"));
  state.last_allocation = RANKD_TRY(database_.number("SELECT max(id) FROM allocations"));
  return database_.run("SELECT name, mark FROM marks", {}, [&](const Row& row) -> Result<> {
    wire::IssuedIds ids;
    RANKD_TRY(read(row.bytes(1), ids));
    state.last_job = std::max(state.last_job, ids.job());
    state.last_allocation = std::max(state.last_allocation, ids.allocation());
    if (row.bytes(0) == kBackupRow) state.backup = ids;
    if (row.bytes(0) == kClusterRow) state.cluster = ids.cluster();
    return {};
  });
}

Result<StoredState> SqlStore::load() {
  StoredState state;
  RANKD_TRY(load_numbers(state));
  if (state.backup) {
    state.backup->set_job(state.last_job);
    state.backup->set_allocation(state.last_allocation);
  }
  RANKD_TRY(
      database_.run("SELECT id, job FROM jobs LEFT JOIN doubted_jobs ON job = id "
                    "WHERE ended_ns IS NULL ORDER BY id",
                    {}, [&](const Row& row) -> Result<> {
                      state.jobs.push_back(RANKD_TRY(load_job(JobId(row.number(0)))));
                      state.jobs.back().is_doubted = row.number(1) != 0;
                      return load_variables(database_, state.jobs.back());
                    }));
  for (StoredJob& job : state.jobs) {
    job.rank_requests = RANKD_TRY(read_all<wire::RankRequestRecord>(
        "SELECT record FROM rank_requests WHERE job = $1", {whole(job.header.job())}));
  }
  // Only the first of like nodes gets the text.
  int64_t last_topology = -1;
  RANKD_TRY(database_.run(
      "SELECT node, topology FROM nodes ORDER BY 2", {}, [&](const Row& row) -> Result<> {
        wire::StoredNode& node = state.nodes.emplace_back();
        RANKD_TRY(read(row.bytes(0), node));
        if (std::exchange(last_topology, row.number(1)) == row.number(1)) return {};
        return database_.run("SELECT xml FROM topologies WHERE id = $1", {last_topology},
                             [&](const Row& text) -> Result<> {
                               node.mutable_description()->set_topology(std::string(text.bytes(0)));
                               return {};
                             });
      }));
  state.allocations = RANKD_TRY(read_all<wire::StoredAllocation>(
      "SELECT allocation FROM allocations WHERE released = 0 ORDER BY id"));
  state.unwritten_accounts = RANKD_TRY(load_unwritten_accounts(database_));
  state.revoked_certificates = RANKD_TRY(load_revoked_certificates(database_));
  return state;
}

Result<StoredJob> SqlStore::load_job(JobId job) {
  StoredJob stored;
  bool ended = false;
  // One statement, so that pruning cannot come between the job and its events.
  RANKD_TRY(
      database_.run("SELECT event, CASE position WHEN 0 THEN header END, ended_ns FROM jobs "
                    "LEFT JOIN events ON job = id WHERE id = $1 ORDER BY position",
                    {whole(job.value)}, [&](const Row& row) -> Result<> {
                      if (stored.events.empty()) RANKD_TRY(read(row.bytes(1), stored.header));
                      ended = std::holds_alternative<int64_t>(row.value(2));
                      return read(row.bytes(0), stored.events.emplace_back());
                    }));
  if (stored.events.empty()) return fail_as(ErrorKind::kNotFound, "there is no job {}", job.value);
  bool whole_log = stored.events.back().has_ended() == ended;
  for (uint64_t offset = 0; const v1::JobEvent& event : stored.events) {
    whole_log &= event.job() == job.value && event.offset() == offset++;
  }
  if (!whole_log) {
    return fail_as(ErrorKind::kSystem, "{} is damaged: job {} lacks some of its events",
                   database_.name(), job.value);
  }
  return stored;
}

Result<std::optional<JobId>> SqlStore::find_job(uint32_t uid, const std::string& key) {
  const int64_t id = RANKD_TRY(
      database_.number("SELECT id FROM jobs WHERE uid = $1 AND key = $2", {int64_t{uid}, key}));
  return id == 0 ? std::nullopt : std::optional(JobId(id));
}

Result<std::optional<uint64_t>> SqlStore::find_allocation(const std::string& key) {
  const int64_t id =
      RANKD_TRY(database_.number("SELECT id FROM allocations WHERE key = $1", {key}));
  return id == 0 ? std::nullopt : std::optional<uint64_t>(id);
}

Result<std::vector<v1::JobSummary>> SqlStore::list_ended_jobs(JobId before, size_t count) {
  return read_all<v1::JobSummary>(
      "SELECT summary FROM jobs WHERE id < $1 AND summary IS NOT NULL ORDER BY id DESC LIMIT $2",
      {whole(before.value), whole(count)});
}

Result<std::vector<v1::DailyUsage>> SqlStore::list_usage(int64_t first, int64_t end, size_t count) {
  return read_all<v1::DailyUsage>(
      "SELECT sums FROM daily_usage WHERE position >= $1 AND position < $2 "
      "ORDER BY position LIMIT $3",
      {first, end, whole(count)});
}

Result<uint64_t> SqlStore::last_cluster_event() {
  return database_.number("SELECT max(position) FROM cluster_events");
}

Result<std::vector<v1::ClusterEvent>> SqlStore::list_cluster_events(uint64_t offset, size_t count) {
  return read_all<v1::ClusterEvent>(
      "SELECT event FROM cluster_events WHERE position >= $1 ORDER BY position LIMIT $2",
      {whole(offset), whole(count)});
}

Result<> SqlStore::commit(std::span<const Changes* const> changes) {
  return database_.transact([&]() -> Result<> {
    if (std::ranges::all_of(changes, &Changes::empty))
      return write_issued_ids(database_, kProbeRow, {});
    for (const Changes* some : changes) {
      RANKD_TRY(write_cluster(*some));
      RANKD_TRY(write_jobs(*some));
      RANKD_TRY(write_records(*some));
    }
    return {};
  });
}

Result<> SqlStore::write_cluster(const Changes& changes) {
  for (const std::string& name : changes.forgotten_nodes) {
    RANKD_TRY(database_.run("DELETE FROM nodes WHERE name = $1", {name}));
  }
  for (const wire::StoredNode& node : changes.nodes) RANKD_TRY(write_node(node));
  for (const wire::StoredAllocation& stored : changes.allocations) {
    RANKD_TRY(database_.run(
        "INSERT INTO allocations VALUES ($1, $2, $3, $4) "
        "ON CONFLICT (id) DO UPDATE SET released = $3, allocation = $4",
        {whole(stored.allocation().id()), stored.key(), int64_t{stored.released()}, seal(stored)}));
  }
  for (const std::string& name : changes.revoked_certificates)
    RANKD_TRY(database_.run("INSERT INTO revoked VALUES ($1) ON CONFLICT DO NOTHING", {name}));
  if (!changes.cluster.empty()) {
    wire::IssuedIds ids;
    ids.set_cluster(changes.cluster);
    RANKD_TRY(write_issued_ids(database_, kClusterRow, ids));
  }
  if (!changes.number_floor) return {};
  RANKD_TRY(database_.run("DELETE FROM marks WHERE name = $1", {kBackupRow}));
  return write_issued_ids(database_, kFloorRow, *changes.number_floor);
}

Result<> SqlStore::write_jobs(const Changes& changes) {
  for (const wire::JobHeader& header : changes.new_jobs) {
    RANKD_TRY(
        database_.run("INSERT INTO jobs (id, uid, key, header) VALUES ($1, $2, $3, $4)",
                      {whole(header.job()), int64_t{header.uid()}, header.key(), seal(header)}));
  }
  for (const PackedEvent& event : changes.events) RANKD_TRY(write_event(event));
  for (const JobId job : changes.doubted_jobs) {
    RANKD_TRY(database_.run("INSERT INTO doubted_jobs VALUES ($1) ON CONFLICT DO NOTHING",
                            {whole(job.value)}));
  }
  for (const JobId job : changes.confirmed_jobs)
    RANKD_TRY(database_.run("DELETE FROM doubted_jobs WHERE job = $1", {whole(job.value)}));
  for (const auto& [job, key, record] : changes.rank_requests) {
    RANKD_TRY(database_.run("DELETE FROM rank_requests WHERE job = $1 AND key = $2",
                            {whole(job.value), key}));
    if (!record) continue;
    RANKD_TRY(database_.run("INSERT INTO rank_requests VALUES ($1, $2, $3)",
                            {whole(job.value), key, seal(*record)}));
  }
  for (const v1::JobSummary& summary : changes.ended_jobs) {
    RANKD_TRY(database_.run("DELETE FROM rank_requests WHERE job = $1", {whole(summary.job())}));
    RANKD_TRY(delete_variables(database_, JobId(summary.job())));
    RANKD_TRY(database_.run("UPDATE jobs SET ended_ns = $1, summary = $2 WHERE id = $3",
                            {summary.ended_ns(), seal(summary), whole(summary.job())}));
  }
  return {};
}

Result<> SqlStore::write_event(const PackedEvent& event) {
  const auto insert = [&](const std::string& sealed) {
    return database_.run("INSERT INTO events VALUES ($1, $2, $3)",
                         {whole(event.job.value), whole(event.offset), sealed});
  };
  if (event.kind != v1::JobEvent::kSubmitted) return insert(seal(event.bytes));
  v1::JobEvent submitted = event.unpack();
  RANKD_TRY(store_variables(database_, submitted));
  return insert(seal(submitted));
}

Result<> SqlStore::write_records(const Changes& changes) {
  for (const JobAccount& account : changes.accounts) RANKD_TRY(write_usage(account.usage));
  RANKD_TRY(store_accounts(database_, changes));

  if (changes.cluster_events.empty() && !changes.number_floor) return {};
  uint64_t offset = RANKD_TRY(last_cluster_event());
  const auto add = [&](v1::ClusterEvent event) {
    event.set_offset(++offset);
    return database_.run("INSERT INTO cluster_events VALUES ($1, $2)",
                         {whole(offset), seal(event)});
  };
  if (changes.number_floor) {
    // The time in microseconds is above every offset that was ever given out.
    offset = std::max<uint64_t>(offset, changes.number_floor->time_ns() / 1000);
    RANKD_TRY(database_.run("DELETE FROM cluster_events"));
    RANKD_TRY(add({}));
  }
  for (const v1::ClusterEvent& event : changes.cluster_events) RANKD_TRY(add(event));
  return {};
}

Result<> SqlStore::write_usage(const v1::DailyUsage& more) {
  const int64_t position = usage_position(more.day_ns(), more.uid());
  const std::vector<v1::DailyUsage> before = RANKD_TRY(list_usage(position, position + 1, 1));
  v1::DailyUsage sums = before.empty() ? v1::DailyUsage() : before.front();
  add_usage(more, sums);
  return database_.run(
      "INSERT INTO daily_usage VALUES ($1, $2) ON CONFLICT (position) DO UPDATE SET sums = $2",
      {position, seal(sums)});
}

Result<> SqlStore::write_node(wire::StoredNode node) {
  const std::string xml = std::exchange(*node.mutable_description()->mutable_topology(), {});
  const std::string& name = node.description().name();
  if (xml.empty())
    return database_.run("UPDATE nodes SET node = $1 WHERE name = $2", {seal(node), name});
  int64_t topology = RANKD_TRY(database_.number("SELECT id FROM topologies WHERE xml = $1", {xml}));
  if (topology == 0) {
    topology = RANKD_TRY(database_.number("SELECT max(id) FROM topologies")) + 1;
    RANKD_TRY(database_.run("INSERT INTO topologies VALUES ($1, $2)", {topology, xml}));
  }
  return database_.run(
      "INSERT INTO nodes VALUES ($1, $2, $3) "
      "ON CONFLICT (name) DO UPDATE SET topology = $2, node = $3",
      {name, topology, seal(node)});
}

Result<bool> SqlStore::prune(int64_t now_ns, const Retention& retention) {
  constexpr size_t kJobsAtOnce = 256;
  std::vector<int64_t> ids;
  const int64_t newest = RANKD_TRY(database_.number("SELECT max(id) FROM jobs"));
  const int64_t last_surplus_ns = RANKD_TRY(database_.number(
      "SELECT ended_ns FROM jobs WHERE ended_ns > 0 ORDER BY ended_ns DESC LIMIT 1 OFFSET $1",
      {retention.jobs}));
  RANKD_TRY(database_.run(
      "SELECT id FROM jobs WHERE ended_ns <= $1 AND +id < $2 LIMIT $3",
      {std::max(now_ns - retention.age_ns, last_surplus_ns), newest, whole(kJobsAtOnce)},
      [&](const Row& row) -> Result<> {
        ids.push_back(row.number(0));
        return {};
      }));
  const int64_t last_event = whole(RANKD_TRY(last_cluster_event()));
  RANKD_TRY(database_.transact([&]() -> Result<> {
    for (const int64_t id : ids) {
      RANKD_TRY(database_.run("DELETE FROM events WHERE job = $1", {id}));
      RANKD_TRY(database_.run("DELETE FROM jobs WHERE id = $1", {id}));
    }
    RANKD_TRY(database_.run("DELETE FROM cluster_events WHERE position <= $1",
                            {last_event - retention.cluster_events}));
    return database_.run(
        "DELETE FROM allocations WHERE released = 1 "
        "AND id < (SELECT max(id) FROM allocations) - $1",
        {retention.jobs});
  }));
  return ids.size() == kJobsAtOnce;
}

}  // namespace

std::unique_ptr<Store> make_store(std::unique_ptr<Database> database) {
  return std::make_unique<SqlStore>(std::move(database));
}

Result<std::vector<std::string>> load_revoked_certificates(Database& database) {
  std::vector<std::string> ids;
  RANKD_TRY(database.run("SELECT name FROM revoked", {}, [&](const Row& row) -> Result<> {
    ids.emplace_back(row.bytes(0));
    return {};
  }));
  return ids;
}

Result<> mark_as_backup(Database& copy, int64_t made_ns) {
  wire::IssuedIds ids;
  ids.set_time_ns(made_ns);
  return write_issued_ids(copy, kBackupRow, ids);
}

}  // namespace rankd
