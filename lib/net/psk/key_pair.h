#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

struct evp_pkey_st;

namespace rankd {

// An X25519 key pair whose private half never leaves the process. Two processes that know each
// other's public keys derive the same secret, which can serve as a TlsKey.
class KeyPair {
 public:
  static Result<KeyPair> generate();

  // 64 hexadecimal digits.
  const std::string& public_key() const { return public_key_; }
  // Fails if `other` is not the public_key() of a pair.
  Result<std::string> secret_shared_with(std::string_view other) const;

 private:
  KeyPair() = default;

  std::shared_ptr<evp_pkey_st> key_;
  std::string public_key_;
};

}  // namespace rankd
