#include "lib/net/psk/tls_connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "lib/base/core/text.h"
#include "lib/net/psk/rpc_stream.h"

namespace rankd {
namespace {

// Ranks that spin can starve their host's proxy just as its children in a job's tree connect.
constexpr std::chrono::seconds kHandshakeLimit(120);
// Bulk data then crosses in few system calls and large TCP segments, and not in one of each for
// every TLS record of 16 KiB.
constexpr size_t kSocketBufferBytes = 272 << 10;

}  // namespace

void start_openssl() {
  // The tables that are left out serve only old interfaces, and take longer than the rest. Nor
  // is there a need to free anything at the exit.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS |
                       OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                       OPENSSL_INIT_NO_ATEXIT,
                   nullptr);
}

Result<std::unique_ptr<TlsKey>> TlsKey::create(const std::string& secret,
                                               const std::string& identity) {
  start_openssl();
  std::unique_ptr<TlsKey> key(new TlsKey(identity));
  key->admit(identity, secret);
  SSL_CTX* context = key->context_ = SSL_CTX_new(TLS_method());
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1) {
    return fail_as(ErrorKind::kSystem, "OpenSSL does not offer TLS 1.3 with AES-128-GCM");
  }
  // A system may prefer a curve, such as P-384, that makes a handshake ten times as slow. Where
  // OpenSSL has no X25519, as under FIPS rules, this call fails and the system's choice stays.
  SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384");
  SSL_CTX_set_app_data(context, key.get());
  SSL_CTX_set_psk_client_callback(
      context, [](SSL* session, const char* /*hint*/, char* name, unsigned name_size,
                  unsigned char* room, unsigned size) {
        const TlsKey& own = of(session);
        std::strncpy(name, own.identity_.c_str(), name_size);
        return own.copy_secret(own.identity_, room, size);
      });
  SSL_CTX_set_psk_server_callback(
      context, [](SSL* session, const char* name, unsigned char* room, unsigned size) {
        return of(session).copy_secret(name == nullptr ? "" : name, room, size);
      });
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kSocketBufferBytes);
  return key;
}

TlsKey::~TlsKey() { SSL_CTX_free(context_); }

const TlsKey& TlsKey::of(SSL* session) {
  return *static_cast<const TlsKey*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
}

unsigned TlsKey::copy_secret(std::string_view identity, unsigned char* room, unsigned size) const {
  const auto found = secrets_.find(identity);
  if (found == secrets_.end() || found->second.size() > size) return 0;
  std::ranges::copy(found->second, room);
  return found->second.size();
}

TlsConnection::TlsConnection(Loop& loop, const TlsKey& key, Fd socket, Side side,
                             Callbacks callbacks)
    : callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      session_(SSL_new(key.context_)),
      watch_(loop, std::move(socket), [this] { handle_event(); }),
      handshake_limit_(loop, [this] { close(std::string(kNoAnswer)); }) {
  const int on = 1;
  setsockopt(watch_.fd().get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  // A tether's connection to its keeper is idle for days, and must end if the other host vanishes.
  setsockopt(watch_.fd().get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
  BIO* const output = BIO_new(BIO_f_buffer());
  BIO_set_write_buffer_size(output, kSocketBufferBytes);
  SSL_set_bio(session_, BIO_new_socket(watch_.fd().get(), BIO_NOCLOSE),
              BIO_push(output, BIO_new_socket(watch_.fd().get(), BIO_NOCLOSE)));
  if (side == Side::kClient) {
    // No authority is trusted, so a server that shows a certificate in place of the key is refused.
    SSL_set_verify(session_, SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(session_);
    watch_.wait_for(false, true);
  } else {
    SSL_set_accept_state(session_);
  }
  handshake_limit_.start(kHandshakeLimit);
}

TlsConnection::~TlsConnection() { SSL_free(session_); }

void TlsConnection::send_frame(std::string frame, std::string rest) {
  const bool was_idle = queue_.empty();
  queued_bytes_ += frame.size() + rest.size();
  // A short rest is not worth a record of its own.
  if (rest.size() < SSL3_RT_MAX_PLAIN_LENGTH) frame += std::exchange(rest, {});
  queue_.push_back(std::move(frame));
  if (!rest.empty()) queue_.push_back(std::move(rest));
  if (is_open_ && was_idle) write_queued();
}

void TlsConnection::handle_event() {
  if (!is_open_ && !shake_hands()) return;
  write_queued();
  read_frames();
}

// After false, the connection may have been destroyed.
bool TlsConnection::shake_hands() {
  ERR_clear_error();
  const int result = SSL_do_handshake(session_);
  if (result == 1) {
    handshake_limit_.stop();
    return is_open_ = true;
  }
  if (const std::optional<std::string> why = failure_of(result)) {
    close(*why);
  } else {
    watch_.wait_for(SSL_want_read(session_), SSL_want_write(session_));
  }
  return false;
}

// OpenSSL remembers how far it has got with a frame that it could not write whole.
void TlsConnection::write_queued() {
  while (!queue_.empty()) {
    ERR_clear_error();
    const std::string& frame = queue_.front();
    const int result = SSL_write(session_, frame.data(), static_cast<int>(frame.size()));
    // On an error the peer is gone. Reading finds that out, after what it had sent.
    if (result <= 0 && !failure_of(result)) break;
    queued_bytes_ -= frame.size();
    queue_.pop_front();
  }
  BIO* const output = SSL_get_wbio(session_);
  const bool is_full =
      BIO_wpending(output) > 0 && BIO_flush(output) <= 0 && BIO_should_retry(output);
  buffered_bytes_ = is_full ? BIO_wpending(output) : 0;
  watch_.wait_for(true, is_full || !queue_.empty());
}

// OpenSSL reads ahead, and the loop cannot see what it holds. So this goes on until that is empty.
void TlsConnection::read_frames() {
  const std::shared_ptr<Callbacks> callbacks = callbacks_;
  do {
    ERR_clear_error();
    const std::span<char> room = decoder_.space();
    const int count = SSL_read(session_, room.data(), static_cast<int>(room.size()));
    if (count <= 0) {
      if (const std::optional<std::string> why = failure_of(count)) close(*why);
      return;
    }
    decoder_.filled(count);
    for (auto frame = decoder_.next(); !frame || *frame; frame = decoder_.next()) {
      if (!frame) {
        close(frame.error().message);
        return;
      }
      callbacks->on_frame(**frame);
      if (callbacks.use_count() == 1) return;
    }
  } while (SSL_has_pending(session_) == 1);
}

std::optional<std::string> TlsConnection::failure_of(int result) const {
  const int error_number = errno;
  switch (SSL_get_error(session_, result)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
      return std::nullopt;
    case SSL_ERROR_ZERO_RETURN:
      return "it closed the connection";
    case SSL_ERROR_SYSCALL:
      if (error_number == ECONNREFUSED) return std::string(kConnectionRefused);
      return to_lower(std::generic_category().message(error_number));
    default:
      return std::string(is_open_ ? "it sent a damaged record" : kHandshakeFailed);
  }
}

void TlsConnection::close(const std::string& why) {
  is_open_ = false;
  handshake_limit_.stop();
  watch_.wait_for(false, false);
  const std::shared_ptr<Callbacks> callbacks = callbacks_;
  callbacks->on_close(why);
}

}  // namespace rankd
