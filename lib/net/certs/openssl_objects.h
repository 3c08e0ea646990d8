// Owning pointers for OpenSSL's objects. This header is private to the library.
#pragma once

#include <openssl/x509v3.h>

#include <memory>
#include <string>
#include <string_view>

#include "lib/net/certs/certificate.h"

namespace rankd {

template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};
using Key = std::unique_ptr<EVP_PKEY, Freer<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freer<X509_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Freer<X509_EXTENSION_free>>;
using Number = std::unique_ptr<BIGNUM, Freer<BN_free>>;
using Buffer = std::unique_ptr<BIO, Freer<BIO_free>>;
using Names = std::unique_ptr<GENERAL_NAMES, Freer<GENERAL_NAMES_free>>;
using Verifier = std::unique_ptr<X509_STORE_CTX, Freer<X509_STORE_CTX_free>>;

inline void free_chain(STACK_OF(X509) * chain) { sk_X509_pop_free(chain, X509_free); }
using Chain = std::unique_ptr<STACK_OF(X509), Freer<free_chain>>;

struct Signer {
  Certificate certificate;
  Key key;
};

// Makes a failure from `what` and OpenSSL's reason, and clears OpenSSL's error queue.
Failure openssl_failure(std::string_view what);

Buffer buffer_over(std::string_view text);
std::string text_of(const Buffer& buffer);

// parse_certificate() reads the first certificate in `pem`, and parse_chain() reads all of them.
Result<Certificate> parse_certificate(std::string_view pem);
Chain parse_chain(std::string_view pem);

Result<Signer> parse_signer(const KeyedCertificate& authority);

}  // namespace rankd
