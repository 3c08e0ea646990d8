#include "client/rankrun/singleton.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <vector>

#include "client/rankrun/early_exit.h"
#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"

namespace rankd {
namespace {

constexpr std::string_view kRelayArgument = "--relay-for-singleton";
constexpr size_t kLongestGreeting = 1024;
constexpr auto kSingletonGraceChecks = 100;
constexpr int kSingletonCheckMs = 20;

Result<Fd> connect_and_wait(const std::string& host, const std::string& port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &wanted, &first); error != 0)
    return fail("cannot look up {}: {}", host, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    Fd link(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(link.get(), address->ai_addr, address->ai_addrlen) != 0) continue;
    const int on = 1;
    setsockopt(link.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return link;
  }
  return fail_errno("cannot connect to port {} of {}", port, host);
}

Result<Fd> connect_to_shepherd() {
  const Environment variables = Environment::of_this_process();
  if (const auto number = parse_number<int>(variables.get("PMI_FD").value_or("")))
    return Fd(*number);
  const std::vector<std::string_view> parts = split(variables.get("PMI_PORT").value_or(""), ':');
  if (parts.size() != 2) return fail("{} is only for rankrun's own use", kRelayArgument);
  return connect_and_wait(std::string(parts[0]), std::string(parts[1]));
}

// Sends a line of PMI-1, and returns the answer without its newline.
Result<std::string> ask_line(const Fd& peer, std::string_view request, std::string_view wanted) {
  std::string line;
  if (!write_all(peer.get(), request)) return fail_errno("cannot send {}", trim(request));
  for (char letter = 0;
       line.size() < kLongestGreeting && read(peer.get(), &letter, 1) == 1 && letter != '\n';) {
    line += letter;
  }
  if (!line.starts_with(wanted))
    return fail("the answer to {} was \"{:.40}\"", trim(request), line);
  return line;
}

Result<> relay_for_singleton(const std::string& host, const std::string& port) {
  const Fd shepherd = RANKD_TRY(connect_to_shepherd());
  const Fd program = RANKD_TRY(connect_and_wait(host == host_name() ? "127.0.0.1" : host, port));
  constexpr std::string_view kNameReply = "cmd=my_kvsname ";
  const std::string name = RANKD_TRY(ask_line(shepherd, "cmd=get_my_kvsname\n", kNameReply));
  RANKD_TRY(ask_line(program, "cmd=singinit authtype=none\n", "cmd=singinit "));
  write_all(program.get(), fmt::format("cmd=singinit_info versionok=yes stdio=no {}\n",
                                       name.substr(kNameReply.size())));
  std::array<pollfd, 2> ends{
      {{.fd = program.get(), .events = POLLIN}, {.fd = shepherd.get(), .events = POLLIN}}};
  for (std::array<char, 4096> block;;) {
    if (poll(ends.data(), ends.size(), -1) < 0) continue;
    const size_t from = ends[0].revents != 0 ? 0 : 1;
    const ssize_t count = read(ends[from].fd, block.data(), block.size());
    // The shepherd judges an end that comes before MPI_Finalize.
    if (count <= 0 || !write_all(ends[1 - from].fd, {block.data(), static_cast<size_t>(count)}))
      return {};
  }
}

// The program would otherwise wait for ever, for a launcher that never connects or for children
// that have been stopped.
void stop_singleton(pid_t program) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (getppid() != program) return;
    kill(program, signal);
    for (int check = 0; check < kSingletonGraceChecks && getppid() == program; ++check)
      poll(nullptr, 0, kSingletonCheckMs);
  }
}

// `args` are the launcher's, and `marker` is the place of -pmi_args in them.
Result<int> launch_for_singleton(std::span<const std::string> args, size_t marker) {
  const std::span<const std::string> values = args.subspan(marker + 1);
  const pid_t program = getppid();
  const std::optional<pid_t> named = parse_number<pid_t>(values.size() == 4 ? values[3] : "");
  // MPICH 5.0 takes the pid after its fork, and so names us. Any other caller must not be stopped.
  if ((named != program && named != getpid()) || !parse_number<uint16_t>(values[0]))
    return fail(
        "-pmi_args is for MPICH's own use, and needs PORT INTERFACE KEY and its caller's PID");
  std::vector<std::string> words(args.begin(), args.begin() + static_cast<ptrdiff_t>(marker));
  words.insert(words.end(), {"-n", "1", sibling_program("rankrun"), std::string(kRelayArgument),
                             host_name(), values[0]});
  // This path has the folder by which rankrun chooses its profile.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string self = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t launcher = fork();
  if (launcher == 0) {
    execv(self.c_str(), c_strings(words).data());
    _exit(refuse({}, fail_errno("cannot run {}", self).error()));
  }
  int status = 0;
  Result<int> code = 0;
  if (launcher < 0 || waitpid(launcher, &status, 0) < 0) {
    code = fail_errno("cannot start a job for the program");
  } else {
    code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  if (code != 0) stop_singleton(program);
  return code;
}

}  // namespace

std::optional<int> serve_singleton(std::span<const std::string> args) {
  if (args.size() == 4 && args[1] == kRelayArgument) {
    std::signal(SIGPIPE, SIG_IGN);
    const Result<> done = within("serving an MPICH program", relay_for_singleton(args[2], args[3]));
    return done ? 0 : refuse({}, done.error());
  }
  // With PMI_DEBUG, the library puts -v first.
  const size_t marker = args.size() > 1 && args[1] == "-v" ? 2 : 1;
  if (args.size() <= marker || args[marker] != "-pmi_args") return std::nullopt;
  const Result<int> code = launch_for_singleton(args, marker);
  return code ? *code : refuse({}, code.error());
}

}  // namespace rankd
