// Why a connection failed, in words for a user.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// A few words in place of gRPC's account, or else that account.
std::string plain_cause(const std::string& grpc_message);

// gRPC does not say why it refused a server, so this connects once more to read the server's
// certificate. Gives what is wrong if that has expired. It blocks for up to 2 s, and on DNS.
std::optional<std::string> find_expired_server(const std::string& address,
                                               std::string_view authorities);

}  // namespace rankd
