// Converts between an Error and the reply that carries it to a client.
#pragma once

#include "lib/base/core/result.h"
#include "lib/base/core/text.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

inline wire::Reply make_refusal(const Error& error) {
  wire::Reply reply;
  reply.mutable_refusal()->set_kind(static_cast<uint32_t>(error.kind));
  reply.mutable_refusal()->set_message(to_valid_utf8(error.message));
  return reply;
}

inline Error error_of(const wire::Refusal& refusal) {
  return {static_cast<ErrorKind>(refusal.kind()), refusal.message()};
}

}  // namespace rankd
