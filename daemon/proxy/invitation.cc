#include "daemon/proxy/invitation.h"

#include <fmt/ranges.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

constexpr size_t kLongestInvitation = 1 << 16;
constexpr int kInvitationLimitMs = 120'000;

}  // namespace

std::string Invitation::to_line() const {
  return fmt::format("rankd {} {} {} {:d} {:d} {}\n", version(), key, port, needs_gpus, delegated,
                     fmt::join(addresses, " "));
}

Result<Invitation> Invitation::parse(std::string_view line) {
  constexpr size_t kFirstAddress = 6;
  const std::vector<std::string_view> words = split_words(line);
  if (words.size() > 1 && words[0] == "rankd" && words[1] != version())
    return fail("this host has rankd {}, and the first host has {:.20}", version(), words[1]);
  if (words.size() < kFirstAddress || words[0] != "rankd")
    return fail("what came on stdin is not from rankrun");
  return Invitation{.key = std::string(words[2]),
                    .addresses = {words.begin() + kFirstAddress, words.end()},
                    .port = parse_number<uint16_t>(words[3]).value_or(0),
                    .needs_gpus = words[4] == "1",
                    .delegated = words[5] == "1"};
}

Result<Invitation> Invitation::receive(const std::string& file) {
  if (!file.empty()) return parse(RANKD_TRY(read_file(file, kLongestInvitation)));
  std::string text;
  while (!text.contains('\n') && text.size() < kLongestInvitation) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    std::array<char, 4096> block;
    const ssize_t count = poll(&input, 1, kInvitationLimitMs) > 0
                              ? read(STDIN_FILENO, block.data(), block.size())
                              : 0;
    if (count <= 0)
      return fail("no settings came on stdin; the starter must pass it on, which ssh -n does not");
    text.append(block.data(), static_cast<size_t>(count));
  }
  return parse(text);
}

}  // namespace rankd
