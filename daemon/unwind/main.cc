// rankd-unwind: reads the stacks of threads that a shepherd has stopped. It is a separate program
// so that a launch never loads libdw, and so that a malformed file of the user's cannot crash the
// shepherd. Its stdin is a socket, on which it reads one UnwindRequest and writes two replies.
#include <sys/socket.h>
#include <unistd.h>

#include <ranges>

#include "daemon/unwind/folding.h"
#include "lib/base/loop/frame.h"
#include "lib/base/os/fd.h"

namespace rankd {
namespace {

bool read_request(wire::UnwindRequest& request) {
  for (FrameDecoder decoder;;) {
    const std::span<char> space = decoder.space();
    const ssize_t count = recv(STDIN_FILENO, space.data(), space.size(), 0);
    if (count <= 0) return false;
    decoder.filled(count);
    const Result<std::optional<std::string_view>> frame = decoder.next();
    if (!frame || *frame) return frame && decode_message(request, **frame);
  }
}

int serve() {
  wire::UnwindRequest request;
  if (!read_request(request)) {
    fmt::print(stderr, "rankd-unwind: rankd starts this program; it is not for use by hand\n");
    return 1;
  }
  Symbols symbols;
  std::vector<std::pair<std::vector<CodePlace*>, PythonCalls>> stacks;
  for (const wire::UnwindRequest::Process& process : request.processes()) {
    const auto unwinder = std::make_shared<Unwinder>(process);
    const PythonStacks python(process, *unwinder);
    for (const wire::UnwindRequest::Thread& thread : process.threads()) {
      const std::vector<Dwarf_Addr> addresses = unwinder->unwind(thread);
      auto& [calls, python_calls] = stacks.emplace_back();
      python_calls = python.calls_of(thread);
      for (const Dwarf_Addr address : std::views::reverse(addresses))
        calls.push_back(&symbols.find(unwinder, address));
    }
  }
  for (const Detail detail : {Detail::kSymbols, Detail::kSource}) {
    wire::UnwindReply reply;
    for (const auto& [calls, python_calls] : stacks)
      *reply.add_stacks() = describe_stack(calls, python_calls, request.all_frames(), detail);
    if (!write_all(STDIN_FILENO, encode_frame(reply))) return 1;
  }
  return 0;
}

}  // namespace
}  // namespace rankd

int main() { return rankd::serve(); }
