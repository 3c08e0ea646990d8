// Passes a job's user through PAM, and then becomes the job's shepherd, which so inherits whatever
// the modules have set. lib/node/supervise/shepherd_contract.h says how it is started. It is a
// program of its own because modules may block, crash or change the process.
#include <poll.h>
#include <security/pam_appl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/os/pidfd.h"
#include "lib/base/os/users.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {
namespace {

// Nobody is there to answer a question. `last_words` gets the newest message.
int converse(int count, const pam_message** messages, pam_response** answers, void* last_words) {
  for (const pam_message* message : std::span(messages, count)) {
    if (message->msg_style != PAM_ERROR_MSG && message->msg_style != PAM_TEXT_INFO)
      return PAM_CONV_ERR;
    *static_cast<std::string*>(last_words) = trim(message->msg);
  }
  *answers = static_cast<pam_response*>(std::calloc(count, sizeof(pam_response)));
  return *answers == nullptr ? PAM_BUF_ERR : PAM_SUCCESS;
}

// Only root can close the session, so a process stays for that. It must not be the shepherd's
// child, since a shepherd waits for all of those.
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

Result<> open_session(const char* service, uid_t uid) {
  static std::string last_words;
  static const pam_conv kConversation{converse, &last_words};
  const std::string user = user_name(uid);
  pam_handle_t* session = nullptr;
  int status = pam_start(service, user.c_str(), &kConversation, &session);
  // This is the origin that pam_access sees, as it sees "cron" for cron.
  if (status == PAM_SUCCESS) status = pam_set_item(session, PAM_TTY, "rankd");
  if (status == PAM_SUCCESS) status = pam_acct_mgmt(session, 0);
  const char* stack = status == PAM_SUCCESS ? "session" : "account";
  if (status == PAM_SUCCESS) status = pam_open_session(session, 0);
  if (status != PAM_SUCCESS) {
    return fail("the {} stack of the PAM service {} does not admit {}: {}{}{}", stack, service,
                user, pam_strerror(session, status), last_words.empty() ? "" : "; ", last_words);
  }
  const Result<> kept = close_at_our_exit(session);
  if (!kept) pam_close_session(session, PAM_SILENT);
  return kept;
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
  if (const rankd::Result<> opened = rankd::open_session(argv[1], *uid); !opened)
    shepherd.insert(shepherd.end(), {"--refuse", rankd::to_valid_utf8(opened.error().message)});
  execv(shepherd.front().c_str(), rankd::c_strings(shepherd).data());
  return 1;
}
