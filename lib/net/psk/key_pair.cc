#include "lib/net/psk/key_pair.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "lib/net/psk/tls_connection.h"

namespace rankd {
namespace {

using RawKey = std::array<unsigned char, 32>;
using KeyContext = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;

// Null unless `text` is a public key.
std::shared_ptr<EVP_PKEY> parse_public_key(const std::string& text) {
  RawKey raw{};
  size_t size = 0;
  if (OPENSSL_hexstr2buf_ex(raw.data(), raw.size(), &size, text.c_str(), '\0') != 1) return nullptr;
  return {EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, raw.data(), size), EVP_PKEY_free};
}

}  // namespace

Result<KeyPair> KeyPair::generate() {
  start_openssl();
  KeyPair pair;
  pair.key_.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "X25519"), EVP_PKEY_free);
  RawKey raw{};
  size_t size = raw.size();
  if (!pair.key_ || EVP_PKEY_get_raw_public_key(pair.key_.get(), raw.data(), &size) != 1)
    return fail_as(ErrorKind::kSystem, "OpenSSL does not offer X25519");
  pair.public_key_ = fmt::format("{:02x}", fmt::join(raw, ""));
  return pair;
}

Result<std::string> KeyPair::secret_shared_with(std::string_view other) const {
  const std::shared_ptr<EVP_PKEY> peer = parse_public_key(std::string(other));
  const KeyContext context(EVP_PKEY_CTX_new(key_.get(), nullptr), EVP_PKEY_CTX_free);
  RawKey secret{};
  size_t size = secret.size();
  if (!peer || !context || EVP_PKEY_derive_init(context.get()) != 1 ||
      EVP_PKEY_derive_set_peer(context.get(), peer.get()) != 1 ||
      EVP_PKEY_derive(context.get(), secret.data(), &size) != 1) {
    return fail("\"{:.80}\" is not a public key", other);
  }
  return std::string(secret.begin(), secret.end());
}

}  // namespace rankd
