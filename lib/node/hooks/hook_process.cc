#include "lib/node/hooks/hook_process.h"

#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/signals.h"
#include "lib/node/hooks/hook_rights.h"

namespace rankd {
namespace {

constexpr size_t kTailBytes = 400;
constexpr size_t kLastLines = 3;

std::string last_words(std::string_view tail) {
  std::vector<std::string_view> lines;
  for (const std::string_view line : split(tail, '\n')) {
    if (!trim(line).empty()) lines.push_back(trim(line));
  }
  return fmt::to_string(fmt::join(std::span(lines).last(std::min(lines.size(), kLastLines)), "; "));
}

}  // namespace

HookProcess::HookProcess(Loop& loop, const HookConfig& hook, std::vector<std::string> variables,
                         std::function<void(Result<>)> on_end)
    : hook_(hook),
      on_end_(std::move(on_end)),
      overdue_(
          fmt::format("did not end within {:g} s", static_cast<double>(hook.timeout_ms) / 1000)),
      limit_(loop, [this] {
        kill();
        finish(overdue_);
      }) {
  const Result<> started = start(loop, std::move(variables));
  if (!started) overdue_ = "could not be started: " + started.error().message;
  limit_.start(std::chrono::milliseconds(started ? hook.timeout_ms : 0));
}

HookProcess::~HookProcess() { kill(); }

Result<> HookProcess::start(Loop& loop, std::vector<std::string> variables) {
  FdPair consent = RANKD_TRY(make_pipe());
  FdPair pipe = RANKD_TRY(make_pipe());
  // A spawn waits for its exec. So it is the shell that waits, if the program's file system hangs.
  child_ =
      RANKD_TRY(spawn({.paths = {"/bin/sh"},
                       .argv = {"sh", "-c", R"(read -r _ && exec "$0" </dev/null)", hook_.path},
                       .environment = std::move(variables),
                       .fds = {consent.read.get(), pipe.write.get(), pipe.write.get()},
                       .group = SpawnRequest::Group::kOwnSession,
                       .umask = 022}));
  output_.emplace(loop, std::move(pipe.read), [this] { read_some(); });
  exit_.emplace(loop, child_.pidfd.get(), [this] { handle_exit(); });
  // The check of rights can hang on that file system too, so it runs on a thread. The shell waits
  // for a line from that thread.
  std::promise<Result<>> rights;
  rights_ = rights.get_future();
  run_on_own_thread(
      [path = hook_.path, rights = std::move(rights), shell = std::move(consent.write)]() mutable {
        const Result<> found = check_hook_rights(path);
        rights.set_value(found);
        if (found) write_all(shell.get(), "\n");
      });
  return {};
}

bool HookProcess::read_some() {
  std::array<char, 64 << 10> block;
  const ssize_t count = read(output_->fd().get(), block.data(), block.size());
  if (count == 0) output_.reset();
  if (count <= 0) return false;
  tail_.append(block.data(), count);
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailBytes));
  return true;
}

void HookProcess::handle_exit() {
  exit_.reset();
  int status = 0;
  waitpid(child_.pid, &status, 0);
  const bool is_checked = rights_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  if (const Result<> rights = is_checked ? rights_.get() : Result<>(); !rights) {
    finish("was not run: " + to_valid_utf8(rights.error().message));
  } else if (WIFSIGNALED(status)) {
    finish("was killed by " + signal_name(WTERMSIG(status)));
  } else {
    finish(status == 0 ? "" : fmt::format("exited with code {}", WEXITSTATUS(status)));
  }
}

// A program that waits for a device may not die at once, so its end is not waited for.
void HookProcess::kill() {
  if (!exit_) return;
  exit_.reset();
  ::kill(-child_.pid, SIGKILL);
  run_on_own_thread([pid = child_.pid] { waitpid(pid, nullptr, 0); });
}

void HookProcess::finish(const std::string& failure) {
  limit_.stop();
  // A process that the hook has left running may write for ever.
  for (int reads = 0; reads < 16 && output_ && read_some();) ++reads;
  output_.reset();
  Result<> result;
  if (!failure.empty()) {
    const std::string words = last_words(tail_);
    result = fail_as(ErrorKind::kSystem, "{}{}{}", failure, words.empty() ? "" : ": ",
                     to_valid_utf8(words));
  }
  std::exchange(on_end_, nullptr)(std::move(result));
}

}  // namespace rankd
