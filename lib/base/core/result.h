// Failures as values. A message names the operation, the object and the cause, in words for the
// user, and is printed or logged once, at the program's boundary.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace rankd {

// The kind of a failure. The numbers are sent between processes, so they must not change.
enum class ErrorKind {
  kInvalid = 0,  // The request can never succeed as written.
  kNotFound = 1,
  kBusy = 2,  // The request would succeed if other jobs held less.
  kDenied = 3,
  kConflict = 4,     // The request contradicts the present state.
  kUnavailable = 5,  // A daemon or node does not answer.
  kSystem = 6,       // The operating system or a library failed.
  kUnsupported = 7,
  kTimedOut = 8,
  kRankDied = 9,    // A rank that the operation needs has died.
  kExpired = 10,    // The request asks for history that is no longer kept.
  kOverLimit = 11,  // The request would exceed a limit of its user or group.
};

struct Error {
  ErrorKind kind = ErrorKind::kInvalid;
  std::string message;
};

template <typename T = void>
using Result = std::expected<T, Error>;
using Failure = std::unexpected<Error>;

template <typename... Args>
Failure fail_as(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{kind, fmt::format(format, std::forward<Args>(args)...)});
}

template <typename... Args>
Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return fail_as(ErrorKind::kInvalid, format, std::forward<Args>(args)...);
}

// Makes a failure with the message "<what>: <the text of error_number>".
Failure system_failure(int error_number, std::string_view what);

// Fails with the text of errno after the message.
template <typename... Args>
Failure fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int error_number = errno;
  return system_failure(error_number, fmt::format(format, std::forward<Args>(args)...));
}

// Puts "<context>: " before a failure's message.
template <typename T>
Result<T> within(std::string_view context, Result<T> result) {
  if (!result) result.error().message.insert(0, fmt::format("{}: ", context));
  return result;
}

}  // namespace rankd

// Yields the value of a Result, or returns its failure from the calling function.
#define RANKD_TRY(...) RANKD_TRY_NUMBERED(__COUNTER__, __VA_ARGS__)
#define RANKD_TRY_NUMBERED(number, ...) RANKD_TRY_NAMED(number, __VA_ARGS__)
#define RANKD_TRY_NAMED(number, ...)                                               \
  __extension__({                                                                  \
    auto tried##number = (__VA_ARGS__);                                            \
    if (!tried##number) return ::rankd::Failure(std::move(tried##number).error()); \
    std::move(tried##number).value();                                              \
  })
