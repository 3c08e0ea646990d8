#include "lib/shepherd/inspect/wireup_watch.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/shepherd/inspect/process_tree.h"

namespace rankd {
namespace {

constexpr size_t kWatchedRanks = 4;
constexpr int64_t kShortestWatchGap = 10 * kMillisecond;
constexpr int64_t kLongestWatchGap = 30 * kSecond;
// How long a rank may have had its library before it is reported, with an obstacle and without.
constexpr int64_t kPatienceWithCause = kSecond;
constexpr int64_t kPatienceWithoutCause = 10 * kSecond;

constexpr std::string_view kNoObstacle =
    "if the program calls MPI_Init, its library may speak neither PMIx nor PMI";

std::string read_proc_link(pid_t pid, std::string_view name) {
  std::error_code unreadable;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/{}", pid, name), unreadable);
}

// The processes that have started since the shepherd did, as far as their numbers tell. On a large
// host, reading all of the others would take longer than a short MPI program runs.
std::vector<pid_t> list_newer_processes() {
  const std::string load = read_file("/proc/loadavg").value_or("");
  const pid_t newest = parse_number<pid_t>(trim(split(load, ' ').back())).value_or(0);
  const pid_t oldest = getpid();
  // Trying a few numbers is quicker than listing every process. Some may be threads' numbers.
  if (constexpr pid_t kMostTried = 64; oldest < newest && newest - oldest <= kMostTried) {
    const auto numbers = std::views::iota(oldest + 1, newest + 1);
    return {numbers.begin(), numbers.end()};
  }
  std::vector<pid_t> processes = list_processes();
  // The numbers may have wrapped round.
  std::erase_if(processes, [&](pid_t pid) {
    return oldest <= newest ? pid < oldest || pid > newest : pid < oldest && pid > newest;
  });
  return processes;
}

// Nothing if the process has ended, or cannot be read.
std::optional<std::string_view> find_obstacle(pid_t pid, bool speaks_pmix) {
  const std::string network = read_proc_link(pid, "ns/net");
  const std::string entries = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  Environment variables;
  variables.put_all(split(entries, '\0'));
  const std::optional<std::string_view> fd = variables.get("PMI_FD");
  const bool has_socket =
      fd && read_proc_link(pid, fmt::format("fd/{}", *fd)).starts_with("socket:");
  // A process that has begun to exit has no program, and only then loses the rest.
  if (read_proc_link(pid, "exe").empty() || network.empty()) return std::nullopt;
  if (speaks_pmix ? !variables.get("PMIX_NAMESPACE") : !fd && !variables.get("PMI_PORT")) {
    return "a wrapper or a container has cleared the environment, and must pass on the variables "
           "PMIX_*, PMI_*, OMPI_* and MPIR_*";
  }
  if (speaks_pmix || !fd) {
    if (network != read_proc_link(getpid(), "ns/net"))
      return "a container has a network of its own, and must use the host's";
  } else if (!has_socket) {
    return "a wrapper has closed the descriptor in PMI_FD, so pass --pmi-port";
  }
  return "";
}

}  // namespace

WireupWatch::WireupWatch(Loop& loop, const JobMap& map, const Ranks& ranks,
                         std::function<void(const std::string&)> report)
    : map_(map),
      ranks_(ranks),
      report_(std::move(report)),
      start_ns_(monotonic_ns()),
      timer_(loop, [this] { look(); }) {
  timer_.start(std::chrono::milliseconds(kShortestWatchGap / kMillisecond));
}

bool WireupWatch::is_unconnected(uint32_t local) const {
  return ranks_.phases().of(map_.rank(local)) == v1::PHASE_UNCONNECTED;
}

// The first and the last unconnected ranks, so that two programs of one job are both seen.
std::map<pid_t, uint32_t> WireupWatch::choose_ranks() const {
  std::map<pid_t, uint32_t> chosen;
  const auto choose = [&](auto next, const auto& end, size_t count) {
    for (; next != end && chosen.size() < count; ++next) {
      if (is_unconnected(next->second)) chosen.insert(*next);
    }
  };
  choose(ranks_.running().begin(), ranks_.running().end(), kWatchedRanks / 2);
  choose(ranks_.running().rbegin(), ranks_.running().rend(), kWatchedRanks);
  return chosen;
}

void WireupWatch::look() {
  const int64_t began_ns = monotonic_ns();
  const std::map<pid_t, uint32_t> chosen = choose_ranks();
  std::optional<ProcessTree> tree;
  for (const auto& [rank, local] : chosen) {
    if (examine(local, rank)) continue;
    if (!tree) tree.emplace(list_newer_processes());
    for (const pid_t process : tree->family_of(rank)) {
      if (process != rank && examine(local, process)) break;
    }
  }
  judge();
  if (is_finished_ || chosen.empty()) return;
  // Looking takes at most a fifth of the shepherd's time, and soon far less.
  const int64_t now_ns = monotonic_ns();
  // Ranks that have their library and no obstacle are most likely just on their way.
  const bool are_on_their_way = std::ranges::all_of(chosen, [this](const auto& rank) {
    const auto sighting = sightings_.find(rank.second);
    return sighting != sightings_.end() && sighting->second.obstacle.empty();
  });
  const int64_t share_ns = (now_ns - start_ns_) / (are_on_their_way ? 2 : 16);
  const int64_t gap_ns =
      std::clamp(std::max(share_ns, (now_ns - began_ns) * 4), kShortestWatchGap, kLongestWatchGap);
  timer_.start(std::chrono::milliseconds(gap_ns / kMillisecond));
}

// Returns whether the process has loaded an MPI library.
bool WireupWatch::examine(uint32_t local, pid_t process) {
  const auto known = sightings_.find(local);
  Sighting sighting = known == sightings_.end() ? Sighting{monotonic_ns()} : known->second;
  const bool has_threads = read_process_state(process).value_or(ProcessState()).threads > 1;
  // Reading the maps of a process with many libraries is slow, and holds up the process too. They
  // can change the verdict only until the loader has finished, which a second thread shows.
  if (sighting.process != process || !sighting.obstacle.empty() ||
      has_threads != sighting.has_threads) {
    const std::string maps = read_maps(process);
    sighting.library = find_mpi_library(maps);
    if (sighting.library.empty()) return false;
    sighting.speaks_pmix = maps.contains("/libopen-pal");
  }
  const std::optional<std::string_view> obstacle = find_obstacle(process, sighting.speaks_pmix);
  if (!obstacle) return true;
  sighting.process = process;
  sighting.obstacle = *obstacle;
  sighting.has_threads |= has_threads;
  sightings_[local] = std::move(sighting);
  return true;
}

bool WireupWatch::is_suspect(const Sighting& sighting, int64_t now_ns) const {
  const int64_t age_ns = now_ns - sighting.first_ns;
  if (!sighting.obstacle.empty())
    return is_stopped_ || ranks_.all_ended() || age_ns >= kPatienceWithCause;
  // Other ranks show that the library can connect, and PyTorch links MPI without using it.
  if (is_stopped_ || ranks_.phases().any_connected() ||
      map_.launch.spec().environment_preset() == v1::ENVIRONMENT_PRESET_TORCH) {
    return false;
  }
  return age_ns >= kPatienceWithoutCause || (ranks_.all_ended() && sighting.has_threads);
}

void WireupWatch::judge() {
  const int64_t now_ns = monotonic_ns();
  RankSet seen;
  const Sighting* suspect = nullptr;
  for (const auto& [local, sighting] : sightings_) {
    if (!is_unconnected(local)) continue;
    seen.insert(map_.rank(local));
    if (is_suspect(sighting, now_ns) && (suspect == nullptr || suspect->obstacle.empty()))
      suspect = &sighting;
  }
  // One rank alone may be a job's only MPI program. An obstacle is news all the same.
  if (suspect == nullptr ||
      (suspect->obstacle.empty() && seen.size() < std::min<size_t>(2, map_.local_size()))) {
    return;
  }
  report_(fmt::format(
      "{} {} on {} loaded {} and did not connect, so each rank may be a world of its own: {}",
      seen.size() == 1 ? "rank" : "ranks", seen.to_string(), map_.hosts[map_.launch.node()],
      suspect->library, suspect->obstacle.empty() ? kNoObstacle : suspect->obstacle));
  finish();
}

void WireupWatch::review() {
  if (is_finished_ || !ranks_.all_ended()) return;
  judge();
  finish();
}

void WireupWatch::handle_stop() {
  is_stopped_ = true;
  if (!is_finished_) judge();
  finish();
}

void WireupWatch::finish() {
  is_finished_ = true;
  timer_.stop();
}

}  // namespace rankd
