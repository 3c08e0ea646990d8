#include "lib/controller/store/stored_variables.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>
#include <memory>

#include "lib/controller/logic/job_variables.h"
#include "lib/controller/store/sealed_rows.h"

namespace rankd {
namespace {

constexpr int kVariableKeyBytes = 32;

unsigned char* octets(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// AES-256 in counter mode, which also decrypts. A key encrypts only once, so it needs no nonce. The
// checksum inside shows damage to the text or to the key.
Result<std::string> apply_cipher(std::string key, std::string bytes) {
  constexpr std::array<unsigned char, 16> kFirstCounter{};
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> cipher(EVP_CIPHER_CTX_new(),
                                                                          EVP_CIPHER_CTX_free);
  key.resize(kVariableKeyBytes);
  int size = static_cast<int>(bytes.size());
  if (!cipher ||
      EVP_EncryptInit_ex(cipher.get(), EVP_aes_256_ctr(), nullptr, octets(key),
                         kFirstCounter.data()) != 1 ||
      EVP_EncryptUpdate(cipher.get(), octets(bytes), &size, octets(bytes), size) != 1) {
    return fail_as(ErrorKind::kSystem, "OpenSSL cannot apply AES-256 to a job's variables");
  }
  return bytes;
}

Result<> replace_event(Database& database, const v1::JobEvent& event) {
  return database.run("UPDATE events SET event = $1 WHERE job = $2 AND position = $3",
                      {seal(event), whole(event.job()), whole(event.offset())});
}

Result<> move_variables_of(Database& database, int64_t job) {
  std::vector<v1::JobEvent> events;
  RANKD_TRY(
      database.run("SELECT event FROM events WHERE job = $1", {job}, [&](const Database::Row& row) {
        return unseal(database, row.bytes(0), events.emplace_back());
      }));
  for (v1::JobEvent& event : events) {
    v1::JobEvent without = event;
    if (!erase_variables(without)) continue;
    if (event.has_submitted()) RANKD_TRY(store_variables(database, event));
    RANKD_TRY(replace_event(database, without));
  }
  return {};
}

}  // namespace

Result<> store_variables(Database& database, v1::JobEvent& submitted) {
  const v1::JobSpec variables = extract_variables(*submitted.mutable_submitted()->mutable_spec());
  if (variables.ByteSizeLong() == 0) return {};
  std::string key(kVariableKeyBytes, '\0');
  if (RAND_priv_bytes(octets(key), kVariableKeyBytes) != 1)
    return fail_as(ErrorKind::kSystem, "OpenSSL cannot make a key for a job's variables");
  const std::string encrypted = RANKD_TRY(apply_cipher(key, seal(variables)));
  const int64_t job = whole(submitted.job());
  RANKD_TRY(database.run("INSERT INTO variables VALUES ($1, $2)", {job, encrypted}));
  return database.run("INSERT INTO variable_keys VALUES ($1, $2)", {job, key});
}

Result<> load_variables(Database& database, StoredJob& job) {
  return database.run(
      "SELECT key, encrypted FROM variables LEFT JOIN variable_keys USING (job) WHERE job = $1",
      {whole(job.header.job())}, [&](const Database::Row& row) -> Result<> {
        job.lacks_variables = row.bytes(1).empty();
        if (job.lacks_variables) return {};
        const std::string sealed =
            RANKD_TRY(apply_cipher(std::string(row.bytes(0)), std::string(row.bytes(1))));
        v1::JobSpec variables;
        RANKD_TRY(unseal(database, sealed, variables));
        put_variables(std::move(variables),
                      *job.events.front().mutable_submitted()->mutable_spec());
        return {};
      });
}

Result<> delete_variables(Database& database, JobId job) {
  RANKD_TRY(database.run("DELETE FROM variables WHERE job = $1", {whole(job.value)}));
  return database.run("DELETE FROM variable_keys WHERE job = $1", {whole(job.value)});
}

Result<> move_variables_out_of_events(Database& database) {
  std::vector<int64_t> jobs;
  RANKD_TRY(
      database.run("SELECT id FROM jobs WHERE ended_ns IS NULL "
                   "AND NOT EXISTS (SELECT job FROM variables WHERE job = id)",
                   {}, [&](const Database::Row& row) -> Result<> {
                     jobs.push_back(row.number(0));
                     return {};
                   }));
  if (jobs.empty()) return {};
  return database.transact([&]() -> Result<> {
    for (const int64_t job : jobs) RANKD_TRY(move_variables_of(database, job));
    return {};
  });
}

Result<ErasureStep> erase_variables_in_events(Database& database, EventPlace from) {
  constexpr int64_t kEventsInAStep = 512;
  ErasureStep step;
  std::vector<v1::JobEvent> changed;
  RANKD_TRY(database.run(
      "SELECT job, position, event, (SELECT ended_ns FROM jobs WHERE id = job) FROM events "
      "WHERE (job, position) >= ($1, $2) ORDER BY job, position LIMIT $3",
      {whole(from.job.value), whole(from.offset), kEventsInAStep},
      [&](const Database::Row& row) -> Result<> {
        step.next = {JobId(row.number(0)), static_cast<uint64_t>(row.number(1)) + 1};
        const bool has_ended = std::holds_alternative<int64_t>(row.value(3));
        // A damaged event must not keep the others from being erased.
        if (v1::JobEvent event;
            has_ended && unseal(database, row.bytes(2), event) && erase_variables(event)) {
          step.jobs.emplace_back(event.job());
          changed.push_back(std::move(event));
        }
        return {};
      }));
  if (!step.next) RANKD_TRY(database.purge(Database::Purge::kEvents));
  if (changed.empty()) return step;
  RANKD_TRY(database.transact([&]() -> Result<> {
    for (const v1::JobEvent& event : changed) RANKD_TRY(replace_event(database, event));
    return {};
  }));
  return step;
}

}  // namespace rankd
