#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// Notices ranks that have loaded an MPI library and do not connect. A library that finds no
// launcher makes a world of one rank without a word, and such a job ends with 0. A program may also
// link MPI and never call it, so the watch only reports.
//
// An ended process leaves no trace of its libraries. The watch therefore looks at a few unconnected
// ranks often at first, and ever more rarely. Use it only on the loop's thread.
class WireupWatch {
 public:
  // `report` gets a sentence for the user, at most once.
  WireupWatch(Loop& loop, const JobMap& map, const Ranks& ranks,
              std::function<void(const std::string&)> report);
  WireupWatch(const WireupWatch&) = delete;

  // Call this after ranks have ended.
  void review();
  // Ranks that are stopped may have been about to connect, so only an obstacle is still reported.
  void handle_stop();

 private:
  // What was last seen of the process in which a rank has loaded MPI.
  struct Sighting {
    int64_t first_ns = 0;
    pid_t process = 0;
    std::string library;
    bool speaks_pmix = false;
    // What keeps the process from the wire-up. Empty if nothing was found.
    std::string_view obstacle;
    // Most libraries start a thread in MPI_Init.
    bool has_threads = false;
  };

  bool is_unconnected(uint32_t local) const;
  std::map<pid_t, uint32_t> choose_ranks() const;
  void look();
  bool examine(uint32_t local, pid_t process);
  bool is_suspect(const Sighting& sighting, int64_t now_ns) const;
  void judge();
  void finish();

  const JobMap& map_;
  const Ranks& ranks_;
  std::function<void(const std::string&)> report_;
  const int64_t start_ns_;
  // By local rank.
  std::map<uint32_t, Sighting> sightings_;
  bool is_stopped_ = false;
  bool is_finished_ = false;
  Timer timer_;
};

}  // namespace rankd
