// What the controller relies on, whichever database holds its store.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <set>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/controller/logic/job_variables.h"
#include "lib/controller/store/postgres.h"
#include "lib/controller/store/schema.h"
#include "lib/controller/store/sealed_rows.h"
#include "lib/controller/store/sql_store.h"
#include "lib/controller/store/sqlite_database.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// It cannot be compressed, and has every byte.
std::string noise(size_t size) {
  std::mt19937 dice(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice());
  return bytes;
}

PostgresOptions new_postgres_database() {
  const char* server = std::getenv("RANKD_TEST_DATABASE");
  if (server == nullptr) throw std::runtime_error("run this under with_postgres.sh");
  const std::string name = "test_" + random_hex(8);
  open_postgres({server}, 0).value()->execute(("CREATE DATABASE " + name).c_str()).value();
  return {fmt::format("{} dbname={}", server, name), std::chrono::seconds(1)};
}

Result<> commit(Store& store, const Changes& changes) { return store.commit(std::array{&changes}); }

Changes new_job(uint64_t id, const std::string& key = "") {
  Changes changes;
  wire::JobHeader& header = changes.new_jobs.emplace_back();
  header.set_job(id);
  header.set_uid(4'000'000'000);
  header.set_key(key);
  v1::JobEvent event;
  event.set_job(id);
  event.mutable_submitted()->mutable_spec()->add_environment(noise(100'000));
  changes.events.emplace_back(event);
  return changes;
}

Changes end_of_job(uint64_t id, int64_t time_ns) {
  Changes changes;
  v1::JobEvent event;
  event.set_job(id);
  event.set_offset(1);
  event.mutable_ended()->set_exit_code(3);
  changes.events.emplace_back(event);
  changes.ended_jobs.emplace_back().set_job(id);
  changes.ended_jobs.back().set_ended_ns(time_ns);
  changes.cluster_events.emplace_back().mutable_job()->set_job(id);
  JobAccount& account = changes.accounts.emplace_back(JobAccount{.job = JobId(id)});
  account.line.emplace().set_job(id);
  account.usage.set_day_ns(time_ns / kDay * kDay);
  account.usage.set_uid(7);
  account.usage.set_jobs(1);
  account.usage.set_peak_memory_bytes(id);
  return changes;
}

wire::StoredNode node_named(const std::string& name, const std::string& topology) {
  wire::StoredNode node;
  node.mutable_description()->set_name(name);
  node.mutable_description()->set_topology(topology);
  return node;
}

std::vector<uint64_t> numbers_of(const std::vector<v1::JobSummary>& jobs) {
  std::vector<uint64_t> numbers;
  numbers.reserve(jobs.size());
  for (const v1::JobSummary& job : jobs) numbers.push_back(job.job());
  return numbers;
}

class StoreContract : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    make_directories(folder_).value();
    if (GetParam() == "postgresql") {
      postgres_ = new_postgres_database();
      epoch_ = begin_epoch(postgres_).value();
    }
    writer_ = make_store(open());
    reader_ = make_store(open());
  }
  void TearDown() override { remove_tree(folder_); }

  std::unique_ptr<Database> open() {
    return (epoch_ == 0 ? open_sqlite(folder_ + "/store") : open_postgres(postgres_, epoch_))
        .value();
  }
  void write(const Changes& changes) { commit(*writer_, changes).value(); }
  Store& reader() { return *reader_; }
  Store& writer() { return *writer_; }
  const std::string& folder() const { return folder_; }

 private:
  std::string folder_ = testing::TempDir() + "/store-" + random_hex(8);
  PostgresOptions postgres_;
  uint64_t epoch_ = 0;
  std::unique_ptr<Store> writer_;
  std::unique_ptr<Store> reader_;
};

TEST_P(StoreContract, JobsComeBackWholeAndAreFoundByTheirKeys) {
  const std::string key("it's\0\\x00", 9);
  write(new_job(1, key));
  write(new_job(uint64_t{1} << 40));
  write(end_of_job(1, 50));
  const StoredState state = reader().load().value();
  EXPECT_EQ(state.last_job, uint64_t{1} << 40);
  ASSERT_THAT(state.jobs, SizeIs(1));
  EXPECT_EQ(state.jobs[0].events.at(0).submitted().spec().environment(0), noise(100'000));
  EXPECT_EQ(reader().load_job(JobId(1)).value().events.at(1).ended().exit_code(), 3);
  EXPECT_EQ(reader().load_job(JobId(2)).error().kind, ErrorKind::kNotFound);
  EXPECT_EQ(reader().find_job(4'000'000'000, key).value(), JobId(1));
  EXPECT_EQ(reader().find_job(4'000'000'000, "it's").value(), std::nullopt);
  EXPECT_EQ(reader().find_job(1, key).value(), std::nullopt);
  EXPECT_THAT(numbers_of(reader().list_ended_jobs(JobId(INT64_MAX), 9).value()), ElementsAre(1));
}

TEST_P(StoreContract, ACommitThatFailsWritesNothingAndTheNextWorks) {
  write(new_job(1));
  const Changes good = new_job(2);
  const Changes repeated = new_job(1);
  EXPECT_EQ(writer().commit(std::array{&good, &repeated}).error().kind, ErrorKind::kSystem);
  EXPECT_EQ(reader().load().value().last_job, 1);
  write({});
  write(good);
  EXPECT_EQ(reader().load().value().last_job, 2);
}

TEST_P(StoreContract, AReaderNeitherWaitsForACommitNorSeesItsPart) {
  write(new_job(1));
  const std::unique_ptr<Database> other = open();
  const Result<> done = other->transact([&]() -> Result<> {
    RANKD_TRY(other->run("DELETE FROM events"));
    EXPECT_THAT(reader().load_job(JobId(1)).value().events, SizeIs(1));
    return {};
  });
  ASSERT_TRUE(done);
  EXPECT_THAT(reader().load_job(JobId(1)).error().message, HasSubstr("is damaged"));
}

TEST_P(StoreContract, LikeNodesShareATopologyWhichAChangeKeeps) {
  const std::string large = noise(200'000);
  write({.nodes = {node_named("a", large), node_named("b", large), node_named("c", "small")}});
  wire::StoredNode drained = node_named("c", "");
  drained.set_drained(true);
  write({.nodes = {drained}});
  StoredState state = reader().load().value();
  ASSERT_THAT(state.nodes, SizeIs(3));
  EXPECT_EQ(state.nodes[0].description().topology(), large);
  EXPECT_THAT(state.nodes[1].description().topology(), IsEmpty());
  EXPECT_EQ(state.nodes[2].description().topology(), "small");
  EXPECT_TRUE(state.nodes[2].drained());
  write({.forgotten_nodes = {"a", "b", "c"}, .nodes = {node_named("c", large)}});
  state = reader().load().value();
  ASSERT_THAT(state.nodes, SizeIs(1));
  EXPECT_FALSE(state.nodes[0].drained());
}

TEST_P(StoreContract, AReleasedAllocationKeepsItsKeyAndItsNumber) {
  wire::StoredAllocation stored;
  stored.mutable_allocation()->set_id(4);
  stored.set_key("k");
  write({.allocations = {stored}});
  EXPECT_THAT(reader().load().value().allocations, SizeIs(1));
  stored.set_released(true);
  write({.allocations = {stored}});
  EXPECT_THAT(reader().load().value().allocations, IsEmpty());
  EXPECT_EQ(reader().load().value().last_allocation, 4);
  EXPECT_EQ(reader().find_allocation("k").value(), 4);
}

TEST_P(StoreContract, RanksRecordsHaveKeysOfAnyLengthAndGoWithTheirJob) {
  write(new_job(1));
  wire::RankRequestRecord record;
  for (const uint64_t number : {5, 6}) {
    record.set_last_collective(number);
    write({.rank_requests = {
               {JobId(1), noise(50'000), record}, {JobId(1), "gone", record}, {JobId(1), "gone"}}});
  }
  const std::vector<wire::RankRequestRecord> kept =
      reader().load().value().jobs.at(0).rank_requests;
  ASSERT_THAT(kept, SizeIs(1));
  EXPECT_EQ(kept[0].last_collective(), 6);
  write(end_of_job(1, 1));
  EXPECT_EQ(open()->number("SELECT count(*) FROM rank_requests").value(), 0);
}

TEST_P(StoreContract, PruningKeepsTheNewestAndEverySum) {
  for (uint64_t job = 1; job <= 5; ++job) {
    write(new_job(job));
    write(end_of_job(job, static_cast<int64_t>(job) * kDay / 3));
  }
  const auto kept = [&] { return numbers_of(reader().list_ended_jobs(JobId(9), 9).value()); };
  EXPECT_FALSE(
      writer().prune(2 * kDay, {.age_ns = 9 * kDay, .jobs = 3, .cluster_events = 2}).value());
  EXPECT_THAT(kept(), ElementsAre(5, 4, 3));
  EXPECT_EQ(reader().list_cluster_events(1, 9).value().at(0).offset(), 4);
  EXPECT_FALSE(
      writer()
          .prune(99 * kDay, {.age_ns = kDay, .jobs = INT64_MAX, .cluster_events = INT64_MAX})
          .value());
  EXPECT_THAT(kept(), ElementsAre(5));
  const std::vector<v1::DailyUsage> days = reader().list_usage(0, INT64_MAX, 9).value();
  ASSERT_THAT(days, SizeIs(2));
  EXPECT_EQ(days[0].jobs(), 2);
  EXPECT_EQ(days[1].jobs(), 3);
  EXPECT_EQ(days[1].peak_memory_bytes(), 5);
  write({.accounted_jobs = {JobId(1), JobId(2), JobId(4)}});
  EXPECT_THAT(reader().load().value().unwritten_accounts, SizeIs(2));
}

TEST_P(StoreContract, AFloorRaisesTheNumbersAndBreaksTheEvents) {
  write(new_job(1));
  write(end_of_job(1, 1));
  mark_as_backup(*open(), 77).value();
  EXPECT_EQ(reader().load().value().backup.value().job(), 1);
  wire::IssuedIds floor;
  floor.set_job(900);
  floor.set_allocation(80);
  floor.set_time_ns(kDay);
  write({.number_floor = floor});
  write({});
  const StoredState state = reader().load().value();
  EXPECT_EQ(state.last_job, 900);
  EXPECT_EQ(state.last_allocation, 80);
  EXPECT_FALSE(state.backup);
  EXPECT_GT(reader().list_cluster_events(1, 1).value().at(0).offset(), 1'000'000);
}

TEST_P(StoreContract, ACopyThereAndBackHasEveryRow) {
  write({.nodes = {node_named("a", "xml")}, .allocations = {{}}, .revoked_certificates = {"x:1"}});
  for (const uint64_t job : {1, 2, 3}) write(new_job(job));
  write({.rank_requests = {{JobId(1), "name", wire::RankRequestRecord()}}});
  write(end_of_job(2, 1));
  write({.account_claims = {{JobId(2), "file"}}, .doubted_jobs = {JobId(1)}});
  write({});
  const std::unique_ptr<Database> original = open();
  const auto count_rows = [&] {
    std::vector<int64_t> counts;
    for (const char* sql :
         {"SELECT count(*) FROM jobs", "SELECT count(*) FROM events", "SELECT count(*) FROM nodes",
          "SELECT count(*) FROM topologies", "SELECT count(*) FROM allocations",
          "SELECT count(*) FROM rank_requests", "SELECT count(*) FROM cluster_events",
          "SELECT count(*) FROM daily_usage", "SELECT count(*) FROM unwritten_accounts",
          "SELECT count(*) FROM revoked", "SELECT count(*) FROM marks",
          "SELECT count(*) FROM variables", "SELECT count(*) FROM variable_keys",
          "SELECT count(*) FROM doubted_jobs", "SELECT count(*) FROM account_claims"}) {
      counts.push_back(original->number(sql).value());
    }
    return counts;
  };
  const std::vector<int64_t> before = count_rows();
  EXPECT_THAT(before, testing::Each(testing::Gt(0)));
  const std::unique_ptr<Database> copy =
      open_sqlite(folder() + "/copy", SqliteUse::kNewCopy).value();
  EXPECT_EQ(copy->number("SELECT count(*) FROM sqlite_schema WHERE type = 'table'").value(),
            before.size());
  copy_tables(*original, *copy).value();
  EXPECT_THAT(copy_tables(*copy, *original).error().message, HasSubstr("is in use already"));
  original
      ->execute(
          "DELETE FROM jobs; DELETE FROM events; DELETE FROM nodes; DELETE FROM topologies; "
          "DELETE FROM allocations; DELETE FROM rank_requests; DELETE FROM cluster_events; "
          "DELETE FROM daily_usage; DELETE FROM unwritten_accounts; DELETE FROM revoked; "
          "DELETE FROM marks; DELETE FROM variables; DELETE FROM variable_keys; "
          "DELETE FROM doubted_jobs; DELETE FROM account_claims")
      .value();
  copy_tables(*copy, *original).value();
  EXPECT_EQ(count_rows(), before);
  const std::vector<StoredJob> jobs = reader().load().value().jobs;
  ASSERT_THAT(jobs, SizeIs(2));
  EXPECT_EQ(jobs[1].events.at(0).submitted().spec().environment(0), noise(100'000));
  EXPECT_TRUE(jobs[0].is_doubted);
  EXPECT_FALSE(jobs[1].is_doubted);
  EXPECT_EQ(reader().load_job(JobId(2)).value().events.at(1).ended().exit_code(), 3);
}

v1::JobEvent submission_with_every_variable(uint64_t job) {
  v1::JobEvent event;
  event.set_job(job);
  v1::JobSpec& spec = *event.mutable_submitted()->mutable_spec();
  spec.add_environment("A=secret");
  spec.add_rank_environment("B=secret");
  spec.add_apps()->add_argv("first");
  spec.add_apps()->add_environment("C=secret");
  spec.add_overrides()->add_environment("D=secret");
  return event;
}

TEST_P(StoreContract, VariablesLastUntilTheEndAndStayOutOfABackup) {
  Changes changes = new_job(1);
  changes.events = {PackedEvent(submission_with_every_variable(1))};
  write(changes);
  const StoredJob live = reader().load().value().jobs.at(0);
  EXPECT_EQ(live.events.at(0).SerializeAsString(), changes.events[0].bytes);
  EXPECT_FALSE(live.lacks_variables);

  auto backup = open_sqlite(folder() + "/copy", SqliteUse::kNewCopy).value();
  copy_tables(*open(), *backup, CopyVariables::kNo).value();
  EXPECT_EQ(backup->number("SELECT count(*) FROM variable_keys").value(), 0);
  StoredJob restored = make_store(std::move(backup))->load().value().jobs.at(0);
  EXPECT_TRUE(restored.lacks_variables);
  EXPECT_FALSE(erase_variables(restored.events.at(0)));
  EXPECT_EQ(restored.events[0].submitted().spec().apps(0).argv(0), "first");

  write(end_of_job(1, 1));
  EXPECT_EQ(
      open()
          ->number("SELECT (SELECT count(*) FROM variables) + (SELECT count(*) FROM variable_keys)")
          .value(),
      0);
}

TEST_P(StoreContract, AWrongKeyIsDamage) {
  write(new_job(1));
  open()->run("UPDATE variable_keys SET key = $1", {noise(32)}).value();
  EXPECT_THAT(reader().load().error().message, HasSubstr("is damaged"));
}

TEST_P(StoreContract, AScrubKeepsLiveKeysAndGivesWayToABackup) {
  write(new_job(1));
  const std::unique_ptr<Database> backup = open();
  const auto scrub_meanwhile = [&]() -> Result<> {
    RANKD_TRY(backup->number("SELECT count(*) FROM jobs"));
    return writer().scrub_keys();
  };
  EXPECT_EQ(backup->transact(scrub_meanwhile, Database::Access::kRead).error().kind,
            ErrorKind::kBusy);
  writer().scrub_keys().value();
  writer().reserve_room().value();
  EXPECT_EQ(reader().load().value().jobs.at(0).events.at(0).submitted().spec().environment(0),
            noise(100'000));
}

TEST_P(StoreContract, VariablesInsideOlderEventsAreMovedOrErased) {
  // More events than one step takes.
  constexpr uint64_t kEnded = 300;
  const std::unique_ptr<Database> database = open();
  const auto store_as_format_1 = [&]() -> Result<> {
    for (uint64_t job = 1; job <= kEnded + 1; ++job) {
      wire::JobHeader header;
      header.set_job(job);
      RANKD_TRY(database->run("INSERT INTO jobs (id, uid, key, header) VALUES ($1, 0, $2, $3)",
                              {whole(job), std::string_view(), seal(header)}));
      std::array events{submission_with_every_variable(job), v1::JobEvent(), v1::JobEvent()};
      *events[1].mutable_spawned()->add_events() = events[0];
      events[2].mutable_ended();
      for (int64_t offset = 0; offset < (job <= kEnded ? 3 : 2); ++offset) {
        events.at(offset).set_job(job);
        events.at(offset).set_offset(offset);
        RANKD_TRY(database->run("INSERT INTO events VALUES ($1, $2, $3)",
                                {whole(job), offset, seal(events.at(offset))}));
      }
    }
    return database->run("UPDATE jobs SET ended_ns = 1 WHERE id <= $1", {whole(kEnded)});
  };
  database->transact(store_as_format_1).value();
  const auto has_variables = [&](uint64_t job) {
    return std::ranges::any_of(reader().load_job(JobId(job)).value().events,
                               [](v1::JobEvent event) { return erase_variables(event); });
  };

  writer().upgrade().value();
  EXPECT_TRUE(has_variables(kEnded));
  EXPECT_FALSE(has_variables(kEnded + 1));
  std::set<JobId> erased;
  for (std::optional<EventPlace> place = EventPlace(); place;) {
    const ErasureStep step = writer().erase_old_variables(*place).value();
    erased.insert(step.jobs.begin(), step.jobs.end());
    place = step.next;
  }
  EXPECT_THAT(erased, SizeIs(kEnded));
  for (uint64_t job = 1; job <= kEnded; ++job) EXPECT_FALSE(has_variables(job)) << job;
  EXPECT_EQ(reader().load().value().jobs.at(0).events.at(0).SerializeAsString(),
            submission_with_every_variable(kEnded + 1).SerializeAsString());
}

INSTANTIATE_TEST_SUITE_P(Each, StoreContract, testing::Values("sqlite", "postgresql"),
                         [](const auto& test) { return test.param; });

TEST(Connection, AnyTakeoverTimeWorksOverTcp) {
  EXPECT_TRUE(PostgresLock::connect({new_postgres_database().connection, std::chrono::hours(24)}));
}

TEST(Takeover, AnEarlierEpochCannotWriteEvenOnANewConnection) {
  const PostgresOptions options = new_postgres_database();
  const uint64_t first = begin_epoch(options).value();
  const uint64_t second = begin_epoch(options).value();
  EXPECT_GT(second, first);
  std::string lost;
  const auto stale = make_store(
      open_postgres(options, first, [&](const Error& why) { lost = why.message; }).value());
  EXPECT_FALSE(commit(*stale, new_job(1)));
  EXPECT_EQ(lost, "another controller has taken over");
  EXPECT_TRUE(commit(*make_store(open_postgres(options, second).value()), new_job(1)));
}

TEST(Takeover, ATransactionThatWasLeftOpenIsUndoneAndHoldsNobodyUp) {
  const PostgresOptions options = new_postgres_database();
  const auto suspended = open_postgres(options, begin_epoch(options).value()).value();
  const Result<> late = suspended->transact([&]() -> Result<> {
    RANKD_TRY(suspended->run("INSERT INTO revoked VALUES ($1)", {std::string_view("x")}));
    RANKD_TRY(begin_epoch(options));
    return {};
  });
  EXPECT_EQ(late.error().kind, ErrorKind::kUnavailable);
  EXPECT_EQ(open_postgres(options, 0).value()->number("SELECT count(*) FROM revoked").value(), 0);
}

TEST(Takeover, ASilentHolderLosesTheLock) {
  const PostgresOptions options = new_postgres_database();
  const auto holder = PostgresLock::connect(options).value();
  const auto standby =
      PostgresLock::connect({options.connection, std::chrono::seconds(60)}).value();
  ASSERT_TRUE(holder->try_acquire().value());
  EXPECT_FALSE(standby->try_acquire().value());
  // The test's own time limit bounds this.
  while (!standby->try_acquire().value()) usleep(10'000);
  EXPECT_FALSE(holder->keep());
}

TEST(Takeover, TheHolderSeesTheGreatestReachOfItsOwnStandbys) {
  const PostgresOptions options{new_postgres_database().connection, std::chrono::seconds(60)};
  const auto holder = PostgresLock::connect(options).value();
  ASSERT_TRUE(holder->try_acquire(50).value());
  const auto of_another_cluster = PostgresLock::connect(new_postgres_database()).value();
  ASSERT_TRUE(of_another_cluster->try_acquire(40).value());
  EXPECT_EQ(holder->reach_of_standbys(), 0);

  const auto first = PostgresLock::connect(options).value();
  const auto second = PostgresLock::connect(options).value();
  EXPECT_FALSE(first->try_acquire(9).value());
  EXPECT_FALSE(second->try_acquire(10).value());
  EXPECT_EQ(holder->reach_of_standbys(), 10);
  EXPECT_FALSE(second->try_acquire(2).value());
  EXPECT_EQ(holder->reach_of_standbys(), 9);
}

TEST(Takeover, TheHolderKeepsTheLockWhereItCannotSeeTheOthers) {
  const PostgresOptions options{new_postgres_database().connection, std::chrono::seconds(60)};
  begin_epoch(options).value();
  ASSERT_TRUE(
      open_postgres(options, 0).value()->execute("REVOKE SELECT ON pg_stat_activity FROM PUBLIC"));
  const auto holder =
      PostgresLock::connect(
          {options.connection + " options=-crole=pg_signal_backend", options.takeover_time})
          .value();
  const auto standby = PostgresLock::connect(options).value();
  ASSERT_TRUE(holder->try_acquire().value());
  EXPECT_FALSE(standby->try_acquire(9).value());
  EXPECT_EQ(holder->reach_of_standbys(), 0);
  EXPECT_TRUE(holder->keep());
}

}  // namespace
}  // namespace rankd
