#include "lib/service/daemon/daemon_certificates.h"

#include <spdlog/spdlog.h>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kReadingGap(2);
// Files that are being copied change again in this time.
constexpr std::chrono::milliseconds kSettlingTime(200);
constexpr int64_t kWarningGap = kSecond * 24 * 3600;

}  // namespace

CertificateWatch::CertificateWatch(Loop& loop, Rpc& rpc, TlsFiles files,
                                   std::function<void()> on_renewed)
    : loop_(loop),
      rpc_(rpc),
      files_(std::move(files)),
      on_renewed_(std::move(on_renewed)),
      timer_(loop, [this] { poll(); }) {
  warn_if_due();
  timer_.start(kReadingGap);
}

void CertificateWatch::read_now(const TlsFiles& files) {
  files_ = files;
  rpc_.set_files(files);
  poll();
}

void CertificateWatch::poll() {
  timer_.start(kReadingGap);
  warn_if_due();
  if (std::exchange(reading_, true)) return;
  reader_.post([this, files = files_] {
    loop_.post(
        [this, found = TlsIdentity::read(files)]() mutable { handle_reading(std::move(found)); });
  });
}

void CertificateWatch::warn_if_due() {
  const ChainExpiry& expiry = rpc_.expiry();
  const int64_t now_ns = wall_ns();
  if (now_ns < next_warning_ns_ || !is_due_for_renewal(expiry.time_ns)) return;
  next_warning_ns_ = now_ns + kWarningGap;
  if (const Result<> in_date = rpc_.check_in_date(); !in_date) {
    spdlog::error("{}; no connection can be made until it is renewed", in_date.error().message);
    return;
  }
  next_warning_ns_ = std::min(next_warning_ns_, expiry.time_ns);
  spdlog::warn("{}; renew it, which needs no restart", describe_expiry(expiry, files_));
}

void CertificateWatch::handle_reading(Result<TlsIdentity> found) {
  reading_ = false;
  if (found && *found == rpc_.identity()) {
    candidate_.reset();
    last_complaint_.clear();
    return;
  }
  if (found && std::exchange(candidate_, *found) != *found) {
    timer_.start(kSettlingTime);
    return;
  }
  const Result<> renewed = found ? renew(*found) : Failure(found.error());
  if (renewed) return;
  const std::string& complaint = renewed.error().message;
  if (std::exchange(last_complaint_, complaint) != complaint) {
    spdlog::warn("keeping the certificate that is in use: {}", complaint);
  }
}

Result<> CertificateWatch::renew(const TlsIdentity& identity) {
  RANKD_TRY(within(files_.certificate, verify_holder(identity.holder, identity.authorities)));
  const std::string name = read_holder_uri(rpc_.identity().holder.certificate);
  if (read_holder_uri(identity.holder.certificate) != name) {
    return fail("{} is not for {}, and another name or role needs a restart", files_.certificate,
                name);
  }
  RANKD_TRY(rpc_.set_identity(identity));
  spdlog::info("took the renewed files; {}", describe_expiry(rpc_.expiry(), files_));
  next_warning_ns_ = 0;
  on_renewed_();
  return {};
}

}  // namespace rankd
