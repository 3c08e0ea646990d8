// The near ends of a personal cluster's tethers. In the cluster's folder:
//
//   tethers/HOST.in    a FIFO, the stdin of that host's starter, which lives while it has a reader
//   tethers/HOST.log   what the starter and the host's daemon say
//   tethers/settings   a link to the settings in the home folder, for a starter with no stdin
//
// Hosts that share a starter share its files. This machine has a tether too, with no starter, and
// its rankd serves the cluster's socket.
#pragma once

#include <string>
#include <vector>

#include "lib/base/os/spawn.h"
#include "lib/client/job_daemons.h"
#include "lib/client/tether_files.h"
#include "lib/launch/personal/tether.h"
#include "lib/launch/starter/host_survey.h"
#include "lib/launch/starter/starter.h"

namespace rankd {

class TetheredNodes {
 public:
  // The tethers last until they are released.
  explicit TetheredNodes(std::string cluster);

  // Runs the starters of the hosts that have none, and gives the number of those hosts. The
  // controller need not be up yet.
  Result<size_t> start_missing(const HostSurvey& survey, const std::vector<std::string>& rsh);

  // Sends them the settings, and returns when every host of the survey is up.
  Result<> join(const HostSurvey& survey, const Notice& notice);

  // Ends the tethers that start_missing() began, and their starters.
  void release_started();
  // Tells every tether to end, and waits a while for that.
  void release_all() const;

 private:
  struct Started {
    std::vector<std::string> hosts;
    std::string program;
    Child child;
    Fd input;
    // Where this run's part of the log begins.
    size_t log_offset = 0;
    bool joined = false;
  };

  std::string input_of(const std::string& host) const { return tether_input(cluster_, host); }
  std::string log_of(const std::string& host) const { return folder_ + "/" + host + ".log"; }
  std::string settings_link() const { return folder_ + "/settings"; }

  bool has_starter(const std::string& host) const;
  Result<> start(const StarterCommand& command, const Environment& environment);
  Result<std::string> choose_settings_file();
  Result<> send_settings(const HostSurvey& survey);
  std::vector<std::string> find_absent(const HostSurvey& survey);
  Result<> check_starters(int pause_ms) const;
  std::string last_words_of(const std::string& host) const;
  void remove_settings_file() const;

  std::string cluster_;
  std::string folder_;
  std::string settings_file_;
  // Starters whose tethers read the settings file at once, and so must wait until it is written.
  std::vector<StarterCommand> deferred_;
  // The starters' variables.
  Environment environment_;
  std::vector<Started> started_;
};

}  // namespace rankd
