#include "daemon/shepherd/rank_starter.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/os/files.h"
#include "lib/model/job/window.h"
#include "lib/shepherd/wireup/container_variables.h"

namespace rankd {
namespace {

// Until its start is over, a rank holds twice the descriptors. So few start at once where the limit
// on descriptors is low.
uint32_t count_ranks_per_batch() {
  constexpr long kDescriptorsPerStart = 64;
  return std::clamp(sysconf(_SC_OPEN_MAX) / kDescriptorsPerStart, 1L, 64L);
}

}  // namespace

Result<> RankStarter::start(const Coordinator& coordinator, uint32_t& next) {
  const v1::JobSpec& spec = map_.launch.spec();
  const auto pmix_environments = RANKD_TRY(parts_.pmix.serve(parts_.wireup, parts_.on_failure));
  const CommandTable commands = RANKD_TRY(CommandTable::make(spec));
  const RankSet readers =
      RANKD_TRY(parse_rank_selection(spec.streams().stdin_ranks(), map_.size()));
  const bool needs_ports = uses_port(spec);
  const RankSetup& setup = setup_.emplace(map_, parts_.standalone, coordinator);
  const uint32_t batch = count_ranks_per_batch();
  WrapperSurvey survey(setup.inherited());
  // Output files are the user's too.
  if (spec.has_umask()) umask(spec.umask() & 0777);

  for (; next < map_.local_size(); ++next) {
    const Rank rank = map_.rank(next);
    const uint32_t port = needs_ports ? RANKD_TRY(parts_.ports.reserve()) : 0;
    RankCommand command = RANKD_TRY(commands.command_for(setup.context(next, port)));
    RANKD_TRY(parts_.output.sink().open(map_.output_rank(rank), command.output_directory));
    rank_ports_.push_back(port);
    const bool has_pty = rank == Rank(0) && spec.streams().has_pty();
    std::vector<Fd> streams = RANKD_TRY(
        has_pty ? open_pty(next) : open_streams(next, readers.contains(rank) && !spec.detached()));
    if (map_.launch.keeps_daemons()) {
      parts_.orphans.add_output(streams[STDOUT_FILENO]);
      parts_.orphans.add_output(streams[STDERR_FILENO]);
    }
    if (spec.startup().inherits_descriptors()) RANKD_TRY(add_inherited_descriptors(streams));
    std::vector<std::string> wireup_variables = pmix_environments[next];
    const Wrappers& wrappers = survey.of(command);
    if (RANKD_TRY(parts_.pmi.needs_port(wrappers))) {
      wireup_variables.push_back(RANKD_TRY(parts_.pmi.open_port(rank)));
    } else {
      size_t number = kPmiFd;
      while (number < streams.size() && streams[number]) ++number;
      streams.resize(std::max(streams.size(), number + 1));
      streams[number] = RANKD_TRY(parts_.pmi.open(rank));
      wireup_variables.push_back(fmt::format("PMI_FD={}", number));
    }
    SpawnRequest request = RANKD_TRY(setup.request(next, std::move(command), wireup_variables));
    pass_into_container(wrappers, map_, setup.inherited(), request.environment);
    if (wrappers.hides_scratch) parts_.pmix.show_scratch_at(kScratchInContainer);
    if (has_pty) request.group = SpawnRequest::Group::kOwnSession;
    request.takes_terminal = has_pty;
    if (parts_.watches_crashes) request.stop_on_exec = SpawnRequest::Stop::kIfAllowed;
    parts_.ranks.start(next, std::move(request), std::move(streams), port);
    if ((next + 1) % batch == 0) {
      parts_.ranks.finish_starts();
      parts_.on_batch();
    }
  }
  return {};
}

Result<std::vector<Fd>> RankStarter::open_streams(uint32_t local, bool reads_input) {
  const v1::JobSpec& spec = map_.launch.spec();
  // Libraries buffer a pipe, and a rank whose lines wait in a buffer would seem idle.
  const bool watches_output =
      spec.ending().idle_timeout_ms() != 0 && spec.ending().progress_file().empty();
  const bool terminal =
      watches_output || (spec.streams().terminal() && spec.streams().output_directory().empty());
  const Rank writer = map_.output_rank(map_.rank(local));
  std::vector<Fd> fds(3);
  fds[STDIN_FILENO] =
      RANKD_TRY(reads_input ? parts_.input.open(local) : open_file("/dev/null", O_RDONLY));
  if (reads_input) parts_.orphans.add_input(fds[STDIN_FILENO]);
  fds[STDOUT_FILENO] = RANKD_TRY(parts_.output.open(writer, v1::STREAM_STDOUT, terminal));
  fds[STDERR_FILENO] = RANKD_TRY(parts_.output.open(writer, v1::STREAM_STDERR, false));
  return fds;
}

Result<std::vector<Fd>> RankStarter::open_pty(uint32_t local) {
  FdPair ends = RANKD_TRY(make_pseudo_terminal());
  set_window(ends.read.get(), to_window(map_.launch.spec().streams().pty()));
  std::vector<Fd> fds(3);
  for (Fd& fd : fds) fd = RANKD_TRY(duplicate(ends.write));
  parts_.input.attach_terminal(local, RANKD_TRY(duplicate(ends.read)));
  parts_.output.attach_terminal(map_.output_rank(map_.rank(local)), std::move(ends.read));
  return fds;
}

Result<> RankStarter::add_inherited_descriptors(std::vector<Fd>& fds) const {
  for (const auto& [number, ours] : parts_.inherited) {
    fds.resize(std::max<size_t>(fds.size(), number + 1));
    fds[number] = Fd(fcntl(ours, F_DUPFD_CLOEXEC, 0));
    if (!fds[number]) return fail_errno("cannot pass on descriptor {}", number);
  }
  return {};
}

Result<SpawnRequest> RankStarter::beside_rank(uint32_t local, std::vector<std::string> argv) {
  RankCommand command =
      RANKD_TRY(command_for(map_.launch.spec(), setup_->context(local, rank_ports_[local])));
  command.argv = std::move(argv);
  return setup_->request_beside(local, std::move(command));
}

}  // namespace rankd
