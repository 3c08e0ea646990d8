// Why a connection failed, in words for a user.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rankd {

// A few plain words for gRPC's error message. An unknown message is returned as it is.
std::string plain_cause(const std::string& grpc_message);

// gRPC does not say why it refused a server, so this connects once more to read the server's
// certificate. Gives a message if that certificate has expired. Blocks for up to 2 s, and also on
// DNS.
std::optional<std::string> find_expired_server(const std::string& address,
                                               std::string_view authorities);

}  // namespace rankd
