#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/net/grpc/rpc.h"

namespace rankd {

// Looks after a running daemon's certificate: warns in the log as its expiry comes near, and gives
// renewed files to the Rpc. Files that would not work are logged, and ignored until they are
// mended. Only the loop's thread may call this object, which must last until the process exits.
class CertificateWatch {
 public:
  CertificateWatch(Loop& loop, Rpc& rpc, TlsFiles files, std::function<void()> on_renewed = [] {});
  CertificateWatch(const CertificateWatch&) = delete;

  // Reads these files now, and watches them from now on in place of the earlier ones.
  void read_now(const TlsFiles& files);

 private:
  void poll();
  void warn_if_due();
  void handle_reading(Result<TlsIdentity> found);
  Result<> renew(const TlsIdentity& identity);

  Loop& loop_;
  Rpc& rpc_;
  TlsFiles files_;
  std::function<void()> on_renewed_;
  // The identity that the last reading found, if it differs from the one in use.
  std::optional<TlsIdentity> candidate_;
  std::string last_complaint_;
  int64_t next_warning_ns_ = 0;
  bool reading_ = false;
  // The files may be on a network file system.
  Worker reader_;
  Timer timer_;
};

}  // namespace rankd
