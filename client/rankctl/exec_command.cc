// `rankctl exec`: runs a command beside a rank, connected to rankctl's streams, signals and
// terminal.
#include <poll.h>

#include <csignal>
#include <deque>

#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/environment.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/window.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kExecStartLimit(15);
constexpr size_t kExecInputBytes = 64 << 10;
// rankd drops a client that has many requests open.
constexpr int kMostOpenControls = 8;

// Blocks. Empty at the end of the input.
std::string read_some_input() {
  std::string data(kExecInputBytes, '\0');
  for (;;) {
    const ssize_t count = read(STDIN_FILENO, data.data(), data.size());
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) {
      data.resize(std::max<ssize_t>(count, 0));
      return data;
    }
    pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
    poll(&readable, 1, -1);
  }
}

// Runs one `rankctl exec`. Its thread may be blocked on stdin, so the object is never destroyed.
class ExecClient {
 public:
  explicit ExecClient(const Arguments& arguments)
      : arguments_(arguments),
        start_limit_(loop_, [this] { end(fail("the rank's node does not answer")); }) {}

  Result<int> run() {
    link_ = RANKD_TRY(RANKD_TRY(connect_for_job(arguments_, arguments_.job)).open_link(loop_));
    link_->listen({.on_reply = [this](const wire::Reply& answer) { handle_reply(answer); },
                   .on_packet = [](const PacketView& /*packet*/) {},
                   .on_lost =
                       [this](const Error& /*error*/) {
                         end(fail("the command has been cut off, with its job or a daemon"));
                       }});
    wire::ExecRequest request;
    wire::ExecRequest::Start& start = *request.mutable_start();
    start.mutable_argv()->Add(arguments_.command.begin(), arguments_.command.end());
    if (arguments_.pty) {
      *start.mutable_terminal() = to_message(window_of(STDIN_FILENO));
      start.set_terminal_type(std::string(Environment::of_this_process().get("TERM").value_or("")));
    }
    send(std::move(request));
    start_limit_.start(kExecStartLimit);
    loop_.run();
    raw_terminal_.reset();
    return *result_;
  }

 private:
  void send(wire::ExecRequest request) {
    wire::Request message;
    request.set_job(arguments_.job);
    request.set_rank(arguments_.rank);
    *message.mutable_exec() = std::move(request);
    if (!result_) link_->send(std::move(message));
  }

  void handle_reply(const wire::Reply& answer) {
    if (result_) return;
    if (answer.has_refusal()) {
      end(Failure(error_of(answer.refusal())));
      return;
    }
    const wire::ExecReply& reply = answer.exec();
    if (!write_all(STDOUT_FILENO, reply.out()) || !write_all(STDERR_FILENO, reply.err())) {
      end(fail_errno("cannot write the output"));
    } else if (reply.has_exit_code()) {
      raw_terminal_.reset();
      if (!reply.failure().empty()) say(reply.failure());
      end(reply.exit_code());
    } else if (reply.answers() == wire::ExecRequest::kStart) {
      begin();
    } else if (reply.answers() == wire::ExecRequest::kRead) {
      ask_for_output();
    } else if (reply.answers() == wire::ExecRequest::kInput) {
      pass_input();
    } else {
      --open_controls_;
    }
  }

  void begin() {
    start_limit_.stop();
    if (arguments_.pty) {
      raw_terminal_.emplace();
      signals_.emplace_back(loop_, SIGWINCH, [this] {
        wire::ExecRequest request;
        *request.mutable_window() = to_message(window_of(STDIN_FILENO));
        control(std::move(request));
      });
    }
    for (const int signal : {SIGINT, SIGQUIT}) {
      signals_.emplace_back(loop_, signal, [this, signal] {
        // The previous signal has not been answered, so the node may be hung. Give up.
        if (open_controls_ > 0) end(kExitSignalBase + signal);
        wire::ExecRequest request;
        request.set_signal(signal);
        control(std::move(request));
      });
    }
    for (const int signal : {SIGTERM, SIGHUP})
      signals_.emplace_back(loop_, signal, [this, signal] { end(kExitSignalBase + signal); });
    ask_for_output();
    pass_input();
  }

  void ask_for_output() {
    wire::ExecRequest request;
    request.set_read(true);
    send(std::move(request));
  }

  void pass_input() {
    if (input_has_ended_) return;
    input_worker_.post([this] {
      loop_.post([this, data = read_some_input()] {
        input_has_ended_ = data.empty();
        wire::ExecRequest request;
        request.set_input(data);
        send(std::move(request));
      });
    });
  }

  void control(wire::ExecRequest request) {
    if (open_controls_ == kMostOpenControls) return;
    ++open_controls_;
    send(std::move(request));
  }

  void end(Result<int> result) {
    if (!result_) result_ = std::move(result);
    loop_.stop();
  }

  const Arguments& arguments_;
  Loop loop_;
  std::unique_ptr<JobLink> link_;
  Timer start_limit_;
  std::deque<SignalWatch> signals_;
  std::optional<RawTerminal> raw_terminal_;
  int open_controls_ = 0;
  bool input_has_ended_ = false;
  std::optional<Result<int>> result_;
  Worker input_worker_;
};

}  // namespace

Result<int> run_exec(const Arguments& arguments) {
  if (arguments.command.empty()) return fail("exec needs a command, after \"--\"");
  static auto* const client = new ExecClient(arguments);
  return client->run();
}

}  // namespace rankd
