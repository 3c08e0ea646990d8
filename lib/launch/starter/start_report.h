// How long a start of daemons may take, and what its user is told when it is slow or fails.
#pragma once

#include <chrono>
#include <csignal>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// After this long, a notice names the hosts that have not joined.
inline constexpr std::chrono::milliseconds kStartNoticeDelay(3000);

// How much time may pass with no new host joining.
Result<std::chrono::seconds> start_timeout();

// A member's line with its public key begins with this word. It is not for the user.
inline constexpr std::string_view kMemberKeyWord = "rankd-public-key";

// The end of what a starter has written, to follow a message. Empty if it has written nothing.
std::string last_words(std::string_view output);

// Such as "ssh exited with code 255".
std::string describe_starter_exit(std::string_view program, const siginfo_t& status);

// `words` is from last_words(), and `why` may end with such words.
std::string still_waiting_for(std::span<const std::string> hosts, std::string_view words);
Failure no_answer_from(std::span<const std::string> hosts, std::chrono::seconds limit,
                       std::string_view words);
Failure cannot_start_on(std::span<const std::string> hosts, std::string_view why);

// For a starter that carries neither stdin nor output: a new path in the home folder, which is the
// one place that a batch job's hosts can be expected to share.
Result<std::string> choose_shared_file();

}  // namespace rankd
