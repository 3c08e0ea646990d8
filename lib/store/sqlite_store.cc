#include "lib/store/sqlite_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/checksum.h"
#include "lib/os/files.h"
#include "lib/store/database.h"

namespace rankd {
namespace {

// The schema's version, kept in the file's user_version.
constexpr int64_t kStoreFormat = 1;
// "rank", in the file's application_id.
constexpr int64_t kApplicationId = 0x72616e6b;

// Each BLOB but a key, a name or a topology is a sealed message. The newest job and allocation are
// never deleted, so that no number is used twice.
constexpr const char* kSchema = R"(
  CREATE TABLE jobs (id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, key BLOB NOT NULL,
                     header BLOB NOT NULL, ended_ns INTEGER, summary BLOB);
  CREATE INDEX jobs_by_key ON jobs (uid, key);
  CREATE INDEX jobs_by_end ON jobs (ended_ns);
  CREATE TABLE events (job INTEGER NOT NULL, position INTEGER NOT NULL, event BLOB NOT NULL,
                       UNIQUE (job, position));
  CREATE TABLE topologies (id INTEGER PRIMARY KEY, xml BLOB NOT NULL UNIQUE);
  CREATE TABLE nodes (name BLOB PRIMARY KEY, topology INTEGER NOT NULL, node BLOB NOT NULL);
  CREATE TABLE allocations (id INTEGER PRIMARY KEY, key BLOB NOT NULL, released INTEGER NOT NULL,
                            allocation BLOB NOT NULL);
  CREATE INDEX allocations_by_key ON allocations (key);
  PRAGMA application_id = 0x72616e6b;
  PRAGMA user_version = 1;
)";

// The first commit that needs this table adds it, so opening a store never writes to it. Releases
// that do not know the table ignore it.
constexpr const char* kRankRequestsSchema = R"(
  CREATE TABLE IF NOT EXISTS rank_requests (job INTEGER NOT NULL, key BLOB NOT NULL,
                                            record BLOB NOT NULL, UNIQUE (job, key));
)";

// SQLite checks its own structure but not what a row holds, and one flipped bit there could be a
// wrong exit code.
std::string seal(const std::string& bytes) { return bytes + checksum(bytes); }

std::string seal(const google::protobuf::MessageLite& message) {
  return seal(message.SerializeAsString());
}

int64_t whole(uint64_t number) { return static_cast<int64_t>(number); }

class SqliteStore : public Store {
 public:
  explicit SqliteStore(Database database) : database_(std::move(database)) {}

  Result<StoredState> load() override;
  Result<StoredJob> load_job(JobId job) override;
  Result<std::optional<JobId>> find_job(uint32_t uid, const std::string& key) override;
  Result<std::optional<uint64_t>> find_allocation(const std::string& key) override;
  Result<std::vector<v1::JobSummary>> list_ended_jobs(JobId before, size_t count) override;
  Result<> commit(std::span<const Changes* const> changes) override;
  Result<bool> prune(int64_t ended_before_ns, int64_t most_jobs) override;

 private:
  Result<> write(const Changes& changes);
  Result<> write_node(wire::StoredNode node);
  Result<> read(std::string_view sealed, google::protobuf::MessageLite& message) const;

  Database database_;
};

Result<> SqliteStore::read(std::string_view sealed, google::protobuf::MessageLite& message) const {
  const std::string_view bytes = sealed.substr(0, sealed.size() - kChecksumBytes);
  if (sealed.size() < kChecksumBytes || checksum(bytes) != sealed.substr(bytes.size()) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return fail_as(ErrorKind::kSystem, "{} is damaged: a stored {} fails its checksum",
                   database_.path(), message.GetTypeName());
  }
  return {};
}

Result<StoredState> SqliteStore::load() {
  using Row = Database::Row;
  StoredState state;
  state.last_job = RANKD_TRY(database_.number("SELECT max(id) FROM jobs"));
  state.last_allocation = RANKD_TRY(database_.number("SELECT max(id) FROM allocations"));
  RANKD_TRY(database_.run("SELECT id FROM jobs WHERE ended_ns IS NULL ORDER BY id", {},
                          [&](const Row& row) -> Result<> {
                            state.jobs.push_back(RANKD_TRY(load_job(JobId(row.number(0)))));
                            return {};
                          }));
  const bool has_requests =
      RANKD_TRY(
          database_.number("SELECT count(*) FROM sqlite_schema WHERE name = 'rank_requests'")) > 0;
  for (StoredJob& job : state.jobs) {
    if (!has_requests) break;
    RANKD_TRY(database_.run(
        "SELECT record FROM rank_requests WHERE job = ?", {whole(job.header.job())},
        [&](const Row& row) { return read(row.bytes(0), job.rank_requests.emplace_back()); }));
  }
  // Only the first of like nodes gets the text.
  int64_t last_topology = -1;
  RANKD_TRY(database_.run(
      "SELECT node, topology, xml FROM nodes LEFT JOIN topologies ON id = topology ORDER BY 2", {},
      [&](const Row& row) -> Result<> {
        wire::StoredNode& node = state.nodes.emplace_back();
        RANKD_TRY(read(row.bytes(0), node));
        if (std::exchange(last_topology, row.number(1)) != row.number(1)) {
          node.mutable_description()->set_topology(std::string(row.bytes(2)));
        }
        return {};
      }));
  RANKD_TRY(database_.run(
      "SELECT allocation FROM allocations WHERE NOT released", {},
      [&](const Row& row) { return read(row.bytes(0), state.allocations.emplace_back()); }));
  return state;
}

Result<StoredJob> SqliteStore::load_job(JobId job) {
  using Row = Database::Row;
  StoredJob stored;
  bool ended = false;
  // One statement, so that pruning cannot come between the job and its events.
  RANKD_TRY(
      database_.run("SELECT event, iif(position = 0, header, NULL), ended_ns IS NOT NULL FROM jobs "
                    "LEFT JOIN events ON job = id WHERE id = ? ORDER BY position",
                    {whole(job.value)}, [&](const Row& row) -> Result<> {
                      if (stored.events.empty()) RANKD_TRY(read(row.bytes(1), stored.header));
                      ended = row.number(2) != 0;
                      return read(row.bytes(0), stored.events.emplace_back());
                    }));
  if (stored.events.empty()) return fail_as(ErrorKind::kNotFound, "there is no job {}", job.value);
  bool whole_log = stored.events.back().has_ended() == ended;
  for (uint64_t offset = 0; const v1::JobEvent& event : stored.events) {
    whole_log &= event.job() == job.value && event.offset() == offset++;
  }
  if (!whole_log) {
    return fail_as(ErrorKind::kSystem, "{} is damaged: job {} lacks some of its events",
                   database_.path(), job.value);
  }
  return stored;
}

Result<std::optional<JobId>> SqliteStore::find_job(uint32_t uid, const std::string& key) {
  const int64_t id = RANKD_TRY(
      database_.number("SELECT id FROM jobs WHERE uid = ? AND key = ?", {int64_t{uid}, key}));
  return id == 0 ? std::nullopt : std::optional(JobId(id));
}

Result<std::optional<uint64_t>> SqliteStore::find_allocation(const std::string& key) {
  const int64_t id = RANKD_TRY(database_.number("SELECT id FROM allocations WHERE key = ?", {key}));
  return id == 0 ? std::nullopt : std::optional<uint64_t>(id);
}

Result<std::vector<v1::JobSummary>> SqliteStore::list_ended_jobs(JobId before, size_t count) {
  std::vector<v1::JobSummary> jobs;
  RANKD_TRY(database_.run(
      "SELECT summary FROM jobs WHERE id < ? AND summary IS NOT NULL ORDER BY id DESC LIMIT ?",
      {whole(before.value), whole(count)},
      [&](const Database::Row& row) { return read(row.bytes(0), jobs.emplace_back()); }));
  return jobs;
}

Result<> SqliteStore::commit(std::span<const Changes* const> changes) {
  return database_.transact([&]() -> Result<> {
    if (std::ranges::all_of(changes, &Changes::empty)) {
      return database_.execute(fmt::format("PRAGMA user_version = {}", kStoreFormat).c_str());
    }
    for (const Changes* some : changes) RANKD_TRY(write(*some));
    return {};
  });
}

Result<> SqliteStore::write(const Changes& changes) {
  for (const std::string& name : changes.forgotten_nodes) {
    RANKD_TRY(database_.run("DELETE FROM nodes WHERE name = ?", {name}));
  }
  for (const wire::StoredNode& node : changes.nodes) RANKD_TRY(write_node(node));
  for (const wire::StoredAllocation& stored : changes.allocations) {
    RANKD_TRY(database_.run(
        "REPLACE INTO allocations VALUES (?, ?, ?, ?)",
        {whole(stored.allocation().id()), stored.key(), int64_t{stored.released()}, seal(stored)}));
  }
  for (const wire::JobHeader& header : changes.new_jobs) {
    RANKD_TRY(
        database_.run("INSERT INTO jobs (id, uid, key, header) VALUES (?, ?, ?, ?)",
                      {whole(header.job()), int64_t{header.uid()}, header.key(), seal(header)}));
  }
  for (const PackedEvent& event : changes.events) {
    RANKD_TRY(database_.run("INSERT INTO events VALUES (?, ?, ?)",
                            {whole(event.job.value), whole(event.offset), seal(event.bytes)}));
  }
  if (!changes.rank_requests.empty() || !changes.ended_jobs.empty())
    RANKD_TRY(database_.run(kRankRequestsSchema));
  for (const auto& [job, key, record] : changes.rank_requests) {
    RANKD_TRY(record ? database_.run("REPLACE INTO rank_requests VALUES (?, ?, ?)",
                                     {whole(job.value), key, seal(*record)})
                     : database_.run("DELETE FROM rank_requests WHERE job = ? AND key = ?",
                                     {whole(job.value), key}));
  }
  for (const v1::JobSummary& summary : changes.ended_jobs) {
    RANKD_TRY(database_.run("DELETE FROM rank_requests WHERE job = ?", {whole(summary.job())}));
    RANKD_TRY(database_.run("UPDATE jobs SET ended_ns = ?, summary = ? WHERE id = ?",
                            {summary.ended_ns(), seal(summary), whole(summary.job())}));
  }
  return {};
}

Result<> SqliteStore::write_node(wire::StoredNode node) {
  const std::string xml = std::exchange(*node.mutable_description()->mutable_topology(), {});
  const std::string& name = node.description().name();
  if (xml.empty())
    return database_.run("UPDATE nodes SET node = ? WHERE name = ?", {seal(node), name});
  RANKD_TRY(database_.run("INSERT OR IGNORE INTO topologies (xml) VALUES (?)", {xml}));
  return database_.run("REPLACE INTO nodes SELECT ?, id, ? FROM topologies WHERE xml = ?",
                       {name, seal(node), xml});
}

Result<bool> SqliteStore::prune(int64_t ended_before_ns, int64_t most_jobs) {
  constexpr size_t kJobsAtOnce = 256;
  std::vector<int64_t> ids;
  const int64_t newest = RANKD_TRY(database_.number("SELECT max(id) FROM jobs"));
  const int64_t last_surplus_ns = RANKD_TRY(database_.number(
      "SELECT ended_ns FROM jobs WHERE ended_ns > 0 ORDER BY ended_ns DESC LIMIT 1 OFFSET ?",
      {most_jobs}));
  RANKD_TRY(database_.run("SELECT id FROM jobs WHERE ended_ns <= ? AND +id < ? LIMIT ?",
                          {std::max(ended_before_ns, last_surplus_ns), newest, whole(kJobsAtOnce)},
                          [&](const Database::Row& row) -> Result<> {
                            ids.push_back(row.number(0));
                            return {};
                          }));
  RANKD_TRY(database_.transact([&]() -> Result<> {
    for (const int64_t id : ids) {
      RANKD_TRY(database_.run("DELETE FROM events WHERE job = ?", {id}));
      RANKD_TRY(database_.run("DELETE FROM jobs WHERE id = ?", {id}));
    }
    return database_.run(
        "DELETE FROM allocations WHERE released AND id < (SELECT max(id) FROM allocations) - ?",
        {most_jobs});
  }));
  return ids.size() == kJobsAtOnce;
}

}  // namespace

Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path) {
  // It holds users' environments. SQLite gives its other files the mode of this one.
  if (access(path.c_str(), F_OK) != 0) RANKD_TRY(open_file(path, O_RDWR | O_CREAT, 0600));
  Database database = RANKD_TRY(Database::open(path));
  const bool is_new = RANKD_TRY(database.number("SELECT count(*) FROM sqlite_schema")) == 0;
  if (!is_new && RANKD_TRY(database.number("PRAGMA application_id")) != kApplicationId) {
    return fail_as(ErrorKind::kSystem, "{} is not a rankctld database", path);
  }
  if (const int64_t format = RANKD_TRY(database.number("PRAGMA user_version"));
      format > kStoreFormat) {
    return fail_as(ErrorKind::kConflict,
                   "{} has format {}, from a newer release; this one reads {}", path, format,
                   kStoreFormat);
  }
  RANKD_TRY(database.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"));
  if (is_new) RANKD_TRY(database.transact([&] { return database.execute(kSchema); }));
  return std::make_unique<SqliteStore>(std::move(database));
}

}  // namespace rankd
