#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/channel/parcel.h"
#include "lib/loop/connection.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// The shepherd's connection to its daemon, which may go and come back. A report is never lost: it
// goes into the journal first, and every new connection gets them all again. A packet may be.
class DaemonLink {
 public:
  struct Callbacks {
    std::function<void(wire::Order)> on_order;
    std::function<void(const Parcel&)> on_packet;
    std::function<void()> on_close;
  };

  DaemonLink(Loop& loop, Fd listener, Fd journal, Callbacks callbacks);

  // Returns false with errno set if the journal cannot be written. The report is still sent.
  bool report(wire::Report report);
  // For news that only matters while it is the latest, and so is not journalled.
  void report_latest(wire::Report report);
  void send(const Parcel& parcel);

  using OnAnswer = std::function<void(wire::Answer)>;
  // `on_answer` may be null. Otherwise it is called once, with a refusal if the controller or the
  // daemon is lost first.
  void ask(wire::Ask ask, OnAnswer on_answer);

 private:
  void accept(Fd socket);
  void take_frame(std::string_view frame);
  void take_order(wire::Order order);
  void fail_asks();

  Loop& loop_;
  Fd journal_;
  Callbacks callbacks_;
  std::vector<std::string> frames_;
  std::string latest_frame_;
  uint64_t last_serial_ = 0;
  std::map<uint64_t, OnAnswer> asks_;
  Acceptor acceptor_;
  std::optional<Connection> connection_;
};

}  // namespace rankd
