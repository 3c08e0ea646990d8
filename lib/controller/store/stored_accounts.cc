#include "lib/controller/store/stored_accounts.h"

#include "lib/controller/store/accounting_writer.h"
#include "lib/controller/store/sealed_rows.h"

namespace rankd {

Result<std::vector<UnwrittenAccount>> load_unwritten_accounts(Database& database) {
  std::vector<UnwrittenAccount> all;
  RANKD_TRY(
      database.run("SELECT line, job, file, epoch, time_ns FROM unwritten_accounts "
                   "LEFT JOIN account_claims USING (job) ORDER BY job",
                   {}, [&](const Database::Row& row) {
                     UnwrittenAccount& account = all.emplace_back();
                     if (!row.bytes(2).empty()) {
                       account.claim = {JobId(row.number(1)), std::string(row.bytes(2)),
                                        static_cast<uint64_t>(row.number(3)), row.number(4)};
                     }
                     return unseal(database, row.bytes(0), account.line);
                   }));
  return all;
}

Result<> store_accounts(Database& database, const Changes& changes) {
  for (const JobAccount& account : changes.accounts) {
    if (!account.line) continue;
    RANKD_TRY(database.run("INSERT INTO unwritten_accounts VALUES ($1, $2)",
                           {whole(account.job.value), seal(*account.line)}));
  }
  for (const auto& [job, file, epoch, time_ns] : changes.account_claims) {
    RANKD_TRY(
        database.run("INSERT INTO account_claims VALUES ($1, $2, $3, $4) "
                     "ON CONFLICT (job) DO UPDATE SET file = $2, epoch = $3, time_ns = $4",
                     {whole(job.value), file, whole(epoch), time_ns}));
  }
  for (const JobId job : changes.accounted_jobs) {
    RANKD_TRY(database.run("DELETE FROM unwritten_accounts WHERE job = $1", {whole(job.value)}));
    RANKD_TRY(database.run("DELETE FROM account_claims WHERE job = $1", {whole(job.value)}));
  }
  return {};
}

Result<> finish_claimed_accounts(Database& database, const std::string& path) {
  AccountingWriter writer(path);
  std::vector<wire::Account> lines;
  Changes changes;
  RANKD_TRY(
      database.run("SELECT line, job, file FROM unwritten_accounts JOIN account_claims USING (job) "
                   "WHERE epoch < (SELECT epoch FROM controller) ORDER BY job",
                   {}, [&](const Database::Row& row) -> Result<> {
                     if (row.bytes(2) != RANKD_TRY(writer.name())) return {};
                     changes.accounted_jobs.emplace_back(row.number(1));
                     return unseal(database, row.bytes(0), lines.emplace_back());
                   }));
  if (lines.empty()) return {};
  RANKD_TRY(writer.append(lines));
  // In no transaction, so that a standby holds no lock that the serving controller could wait for.
  return store_accounts(database, changes);
}

}  // namespace rankd
