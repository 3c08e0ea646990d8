#include "lib/net/certs/openssl_objects.h"

#include <openssl/err.h>
#include <openssl/pem.h>

namespace rankd {

Failure openssl_failure(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return fail("{}: {}", what, reason != nullptr ? reason : "OpenSSL gave no reason");
}

Buffer buffer_over(std::string_view text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string text_of(const Buffer& buffer) {
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(buffer.get(), &data));
  return {data, size};
}

Result<Certificate> parse_certificate(std::string_view pem) {
  Certificate certificate(PEM_read_bio_X509(buffer_over(pem).get(), nullptr, nullptr, nullptr));
  if (!certificate) return openssl_failure("not a PEM certificate");
  return certificate;
}

Chain parse_chain(std::string_view pem) {
  const Buffer buffer = buffer_over(pem);
  Chain chain(sk_X509_new_null());
  while (X509* certificate = PEM_read_bio_X509(buffer.get(), nullptr, nullptr, nullptr)) {
    sk_X509_push(chain.get(), certificate);
  }
  ERR_clear_error();
  return chain;
}

Result<Signer> parse_signer(const KeyedCertificate& authority) {
  Certificate certificate =
      RANKD_TRY(within("the authority", parse_certificate(authority.certificate)));
  Key key(PEM_read_bio_PrivateKey(buffer_over(authority.key).get(), nullptr, nullptr, nullptr));
  if (!key) return openssl_failure("the authority's key is not a PEM key");
  if (X509_check_ca(certificate.get()) == 0) return fail("the authority may not sign certificates");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return openssl_failure("the authority's key does not belong to its certificate");
  }
  return Signer{std::move(certificate), std::move(key)};
}

}  // namespace rankd
