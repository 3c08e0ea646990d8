#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/net/channel/packet_view.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// The shepherd's connection to its daemon, which may go and come back. A report is never lost: it
// goes into the journal first, and every new connection gets all reports again. Packets and
// requests may be lost.
class DaemonLink {
 public:
  struct Callbacks {
    std::function<void(wire::Order)> on_order;
    std::function<void(const PacketView&)> on_packet;
    std::function<void()> on_close;
  };

  DaemonLink(Loop& loop, Fd listener, Fd journal, Callbacks callbacks);

  // Returns false with errno set if the journal cannot be written. The report is still sent.
  bool report(wire::Report report);
  // For a report that matters only until the next one of its kind, and so is not journalled.
  void report_latest(wire::Report report);
  void send(const PacketView& packet);

  // Returns false while there is no daemon.
  bool send(const wire::RankRequest& request);
  // These two make way for the next job.
  void forget_job();
  void empty_journal();

 private:
  void accept(Fd socket);
  void handle_frame(std::string_view frame);

  Loop& loop_;
  Fd journal_;
  Callbacks callbacks_;
  std::vector<std::string> frames_;
  std::string latest_frame_;
  Acceptor acceptor_;
  std::optional<Connection> connection_;
};

}  // namespace rankd
