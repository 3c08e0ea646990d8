// rankd-pam: runs PAM for a job's user, and then executes the job's shepherd, which thus inherits
// whatever the modules have set. lib/node/supervise/shepherd_contract.h says how rankd starts it.
// PAM has a program of its own because its modules may block, crash or change the process.
#include <poll.h>
#include <security/pam_appl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/pidfd.h"
#include "lib/base/os/users.h"
#include "lib/node/supervise/handshake.h"
#include "lib/node/supervise/pam_service.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {
namespace {

// The PAM conversation. It collects the modules' messages in `said`, and fails any question, as no
// user is there to answer.
int converse(int count, const pam_message** messages, pam_response** answers, void* said) {
  for (const pam_message* message : std::span(messages, count)) {
    if (message->msg_style != PAM_ERROR_MSG && message->msg_style != PAM_TEXT_INFO)
      return PAM_CONV_ERR;
    static_cast<std::vector<std::string>*>(said)->emplace_back(trim(message->msg));
  }
  *answers = static_cast<pam_response*>(std::calloc(count, sizeof(pam_response)));
  return *answers == nullptr ? PAM_BUF_ERR : PAM_SUCCESS;
}

// Only root can close the session, so a root process stays behind to do that. The process must not
// be the shepherd's child, since a shepherd waits for all of its children.
Result<> close_at_our_exit(pam_handle_t* session) {
  const pid_t shepherd = getpid();
  const uint64_t start_ticks = read_process_state(shepherd).value_or(ProcessState()).start_ticks;
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child > 0) {
    int status = 1;
    waitpid(child, &status, 0);
    return status == 0 ? Result<>() : fail_as(ErrorKind::kSystem, "cannot start a process");
  }
  if (const pid_t keeper = fork(); keeper != 0) _exit(keeper < 0 ? 1 : 0);
  for (const int fd : {kShepherdListenerFd, kShepherdJournalFd, kShepherdSpoolFd}) close(fd);
  if (const Result<Pidfd> process = Pidfd::open(shepherd, start_ticks)) {
    pollfd ended{.fd = process->get(), .events = POLLIN};
    while (poll(&ended, 1, -1) < 0) {
    }
  }
  pam_end(session, pam_close_session(session, PAM_SILENT));
  _exit(0);
}

// Whether the status means that a module cannot be loaded or set up, for any user.
bool is_stack_broken(int status) {
  constexpr std::array kBroken{PAM_ABORT, PAM_MODULE_UNKNOWN, PAM_OPEN_ERR, PAM_SYMBOL_ERR};
  return std::ranges::count(kBroken, status) > 0;
}

// The file because of which pam_nologin has refused the user, or null. The module prints the file's
// text, which is how it is recognized.
const char* find_nologin_file(int status, const std::vector<std::string>& said) {
  if (status != PAM_AUTH_ERR) return nullptr;
  for (const char* path : {"/etc/nologin", "/run/nologin"}) {
    const Result<std::string> text = read_file(path);
    if (!text) continue;
    const std::string_view notice = trim(*text);
    const auto recites = [&](const std::string& words) {
      return !words.empty() && notice.starts_with(words);
    };
    if (notice.empty() || std::ranges::any_of(said, recites)) return path;
  }
  return nullptr;
}

Readiness open_session(const char* service, uid_t uid) {
  if (const Result<> usable = check_pam_service(service); !usable)
    return blame_node(usable.error().message);
  static std::vector<std::string> said;
  static const pam_conv kConversation{converse, &said};
  const std::string user = user_name(uid);
  pam_handle_t* session = nullptr;
  int status = pam_start(service, user.c_str(), &kConversation, &session);
  // pam_access matches this as the login's origin, as it matches "cron" for cron.
  if (status == PAM_SUCCESS) status = pam_set_item(session, PAM_TTY, "rankd");
  if (status == PAM_SUCCESS) status = pam_acct_mgmt(session, 0);
  const char* stack = status == PAM_SUCCESS ? "session" : "account";
  if (status == PAM_SUCCESS) status = pam_open_session(session, 0);
  if (status != PAM_SUCCESS) {
    std::string why = fmt::format("the {} stack of the PAM service {} does not admit {}: {}", stack,
                                  service, user, pam_strerror(session, status));
    if (!said.empty() && !said.back().empty()) why += "; " + said.back();
    if (const char* file = find_nologin_file(status, said))
      return blame_node(fmt::format("{} exists, so {}", file, why));
    return is_stack_broken(status) ? blame_node(std::move(why)) : refuse_job(std::move(why));
  }
  const Result<> kept = close_at_our_exit(session);
  if (kept) return {};
  pam_close_session(session, PAM_SILENT);
  return refuse_job(kept.error().message);
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const std::optional<uid_t> uid = argc > 3 ? rankd::parse_number<uid_t>(argv[2]) : std::nullopt;
  if (!uid) {
    fmt::print(stderr, "rankd-pam: rankd starts this program; it is not for use by hand\n");
    return 1;
  }
  std::vector<std::string> shepherd(argv + 3, argv + argc);
  if (const rankd::Readiness opened = rankd::open_session(argv[1], *uid); !opened) {
    shepherd.emplace_back(opened.error().is_nodes_fault ? "--fault" : "--refuse");
    shepherd.push_back(rankd::to_valid_utf8(opened.error().why));
  }
  execv(shepherd.front().c_str(), rankd::c_strings(shepherd).data());
  return 1;
}
