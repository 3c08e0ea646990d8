#include "lib/controller/store/accounting_file.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lib/base/os/clock.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// Lines gather for this long, so that a busy cluster syncs the file seldom.
constexpr std::chrono::milliseconds kGatherGap(200);
constexpr std::chrono::seconds kWriteRetryGap(2);
// A controller that stays away for this long is taken to be gone, together with its file.
constexpr int64_t kClaimLifetime = kDay;

AccountingWriter::Submissions submissions_of(const std::vector<StoredJob>& jobs) {
  AccountingWriter::Submissions submissions;
  for (const StoredJob& job : jobs)
    submissions[job.header.job()] = utc_time(job.events.front().time_ns(), 3);
  return submissions;
}

}  // namespace

AccountingFile::AccountingFile(Loop& loop, std::string path, uint64_t epoch,
                               const StoredState& state, Callbacks callbacks)
    : loop_(loop),
      path_(std::move(path)),
      epoch_(epoch),
      callbacks_(std::move(callbacks)),
      writer_(path_, submissions_of(state.jobs)),
      timer_(loop, [this] { write(); }),
      adoption_timer_(loop, [this] { adopt_abandoned_lines(); }) {
  for (const UnwrittenAccount& account : state.unwritten_accounts) {
    if (account.claim && epoch_ != 0) {
      inherited_.push_back(account);
    } else {
      waiting_.push_back(account.line);
    }
  }
  // Even with nothing to write, so that a bad path is logged now.
  write();
}

void AccountingFile::add(const wire::Account& line) {
  waiting_.push_back(line);
  if (!busy_) timer_.start_unless_running(kGatherGap);
}

void AccountingFile::reopen(std::string path) {
  path_ = std::move(path);
  worker_.post([this, path = path_] { writer_.move_to(path); });
  if (!busy_) timer_.start({});
}

void AccountingFile::write() {
  busy_ = true;
  if (epoch_ == 0) {
    std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(claimed_));
    append();
    return;
  }
  worker_.post([this] {
    loop_.post([this, file = writer_.name()] {
      if (!file) {
        retry_after(file.error());
        return;
      }
      name_ = *file;
      claim();
    });
  });
}

void AccountingFile::claim() {
  int64_t newest_ns = 0;
  for (UnwrittenAccount& account : std::exchange(inherited_, {})) {
    if (account.claim->file == name_) {
      // The line is claimed for our file. The writer notices if a standby has written it first.
      claimed_.push_back(std::move(account.line));
    } else {
      newest_ns = std::max(newest_ns, account.claim->time_ns);
    }
  }
  if (newest_ns != 0) {
    spdlog::info("some accounting lines wait for the controller that was writing them");
    const int64_t left_ns =
        std::clamp<int64_t>(newest_ns + kClaimLifetime - wall_ns(), 0, kClaimLifetime);
    adoption_timer_.start(std::chrono::milliseconds(left_ns / kMillisecond));
  }
  // Lines that cannot be written yet are better left free for another controller.
  if (waiting_.empty() || has_complained_) {
    append();
    return;
  }
  Changes changes;
  for (wire::Account& line : std::exchange(waiting_, {})) {
    changes.account_claims.push_back({JobId(line.job()), name_, epoch_, wall_ns()});
    claimed_.push_back(std::move(line));
  }
  callbacks_.commit(std::move(changes));
}

void AccountingFile::append() {
  // The loop leaves `claimed_` alone until the worker has answered.
  worker_.post([this] {
    loop_.post([this, written = writer_.append(claimed_)] {
      if (!written) {
        retry_after(written.error());
        return;
      }
      busy_ = false;
      if (std::exchange(has_complained_, false)) spdlog::info("{} can be written again", path_);
      if (!waiting_.empty()) timer_.start(kGatherGap);
      Changes changes;
      for (const wire::Account& line : std::exchange(claimed_, {}))
        changes.accounted_jobs.emplace_back(line.job());
      callbacks_.commit(std::move(changes));
    });
  });
}

void AccountingFile::retry_after(const Error& error) {
  busy_ = false;
  if (error.kind == ErrorKind::kBusy) {
    timer_.start(kGatherGap);
    return;
  }
  if (!std::exchange(has_complained_, true))
    spdlog::error("the store keeps the accounting lines for now: {}", error.message);
  timer_.start(kWriteRetryGap);
}

void AccountingFile::adopt_abandoned_lines() {
  const Result<std::vector<UnwrittenAccount>> stored = callbacks_.load_unwritten();
  if (!stored) {
    adoption_timer_.start(kWriteRetryGap);
    return;
  }
  for (const UnwrittenAccount& account : *stored) {
    if (account.claim && account.claim->file != name_) add(account.line);
  }
}

}  // namespace rankd
