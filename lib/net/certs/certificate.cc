#include "lib/net/certs/certificate.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <utility>

#include "lib/base/core/time.h"
#include "lib/base/os/process.h"
#include "lib/net/certs/openssl_objects.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

// What differs between an authority's certificate and a member's.
struct Contents {
  std::string common_name;
  int days = 0;
  // In the notation of OpenSSL's x509v3_config.
  std::vector<std::pair<int, std::string>> extensions;
};

bool fill_in(X509* certificate, EVP_PKEY* key, X509* issuer, const Contents& contents) {
  constexpr int kSerialBits = 127;
  // The longest common name that X.509 allows. Cutting is safe, as only people read that name.
  constexpr size_t kLongestName = 64;
  const std::string name = contents.common_name.substr(0, kLongestName);
  const Number serial(BN_new());
  if (X509_set_version(certificate, X509_VERSION_3) != 1 ||
      BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) != 1 ||
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) == nullptr ||
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) == nullptr ||
      X509_time_adj_ex(X509_getm_notAfter(certificate), contents.days, 0, nullptr) == nullptr ||
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                 0) != 1 ||
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) != 1 ||
      X509_set_pubkey(certificate, key) != 1) {
    return false;
  }
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [kind, value] : contents.extensions) {
    const Extension extension(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    if (!extension || X509_add_ext(certificate, extension.get(), -1) != 1) return false;
  }
  return true;
}

// Without a signer, the certificate signs itself.
Result<KeyedCertificate> make_certificate(const Contents& contents, const Signer* signer) {
  const Key key(EVP_EC_gen("P-256"));
  const Certificate certificate(X509_new());
  X509* issuer = signer != nullptr ? signer->certificate.get() : certificate.get();
  EVP_PKEY* signing_key = signer != nullptr ? signer->key.get() : key.get();
  const Buffer certificate_pem(BIO_new(BIO_s_mem()));
  const Buffer key_pem(BIO_new(BIO_s_mem()));
  if (!key || !certificate || !fill_in(certificate.get(), key.get(), issuer, contents) ||
      X509_sign(certificate.get(), signing_key, EVP_sha256()) <= 0 ||
      PEM_write_bio_X509(certificate_pem.get(), certificate.get()) != 1 ||
      PEM_write_bio_PrivateKey(key_pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) !=
          1) {
    return openssl_failure(fmt::format("cannot make a certificate for {}", contents.common_name));
  }
  return KeyedCertificate{text_of(certificate_pem), text_of(key_pem)};
}

bool is_ip_address(const std::string& text) {
  in6_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

Result<std::string> alternative_names(const CertificateSubject& subject) {
  const bool any_node = subject.role == CertificateRole::kNode && subject.name == "*";
  if (!any_node && !is_valid_name(subject.name)) {
    return fail("\"{}\" is not a name; use letters, digits, '.', '-' and '_'", subject.name);
  }
  std::string names = fmt::format("URI:rankd://{}/{}", role_word(subject.role), subject.name);
  // The daemons verify these fixed names, so a machine may be reached by any address.
  if (subject.role == CertificateRole::kController) {
    names += ",DNS:rankctld";
  } else if (subject.role == CertificateRole::kNode || subject.role == CertificateRole::kLogin) {
    names += ",DNS:rankd";
  }
  for (const std::string& host : subject.hosts) {
    const bool numeric = is_ip_address(host);
    if (!numeric && !is_valid_name(host)) return fail("\"{}\" is not a host's name", host);
    names += fmt::format(",{}:{}", numeric ? "IP" : "DNS", host);
  }
  return names;
}

Result<int64_t> expiry_of(const X509* certificate) {
  std::tm expiry{};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry) != 1) {
    return openssl_failure("the certificate's date is malformed");
  }
  return timegm(&expiry);
}

// The arguments must outlive the verifier.
Result<Verifier> make_verifier(const Certificate& certificate, const Chain& intermediates,
                               const Chain& trusted) {
  Verifier verifier(X509_STORE_CTX_new());
  if (!verifier ||
      X509_STORE_CTX_init(verifier.get(), nullptr, certificate.get(), intermediates.get()) != 1) {
    return openssl_failure("cannot verify it");
  }
  X509_STORE_CTX_set0_trusted_stack(verifier.get(), trusted.get());
  // As in gRPC, an authority need not be a root.
  X509_STORE_CTX_set_flags(verifier.get(), X509_V_FLAG_PARTIAL_CHAIN);
  return verifier;
}

}  // namespace

std::string_view role_word(CertificateRole role) {
  switch (role) {
    case CertificateRole::kController:
      return "controller";
    case CertificateRole::kNode:
      return "node";
    case CertificateRole::kLogin:
      return "login";
    case CertificateRole::kResourceManager:
      return "resource-manager";
    case CertificateRole::kReadOnly:
      return "read-only";
  }
  std::unreachable();
}

Result<KeyedCertificate> make_authority(int days) {
  return make_certificate({fmt::format("rankd authority {}", random_hex(4)),
                           days,
                           {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                            {NID_key_usage, "critical,keyCertSign,cRLSign"},
                            {NID_subject_key_identifier, "hash"}}},
                          nullptr);
}

Result<KeyedCertificate> issue_certificate(const KeyedCertificate& authority,
                                           const CertificateSubject& subject, int days) {
  const Signer signer = RANKD_TRY(parse_signer(authority));
  std::string names = RANKD_TRY(alternative_names(subject));
  return make_certificate({fmt::format("rankd {} {}", role_word(subject.role), subject.name),
                           days,
                           {{NID_basic_constraints, "critical,CA:FALSE"},
                            {NID_key_usage, "critical,digitalSignature"},
                            {NID_ext_key_usage, "serverAuth,clientAuth"},
                            {NID_subject_key_identifier, "hash"},
                            {NID_authority_key_identifier, "keyid,issuer"},
                            {NID_subject_alt_name, std::move(names)}}},
                          &signer);
}

Result<> verify_holder(const KeyedCertificate& holder, std::string_view authorities) {
  const Certificate certificate = RANKD_TRY(parse_certificate(holder.certificate));
  // With an empty pass phrase, as in the daemons, OpenSSL does not ask for one.
  std::string phrase;
  const Key key(
      PEM_read_bio_PrivateKey(buffer_over(holder.key).get(), nullptr, nullptr, phrase.data()));
  if (!key) return openssl_failure("its key is not an unencrypted PEM key");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return openssl_failure("the key belongs to another certificate");
  }
  const Chain intermediates = parse_chain(holder.certificate);
  const Chain trusted = parse_chain(authorities);
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const Verifier verifier = RANKD_TRY(make_verifier(certificate, intermediates, trusted));
    X509_STORE_CTX_set_purpose(verifier.get(), purpose);
    if (X509_verify_cert(verifier.get()) != 1) {
      return fail("a daemon with this tls.authority would refuse it: {}",
                  X509_verify_cert_error_string(X509_STORE_CTX_get_error(verifier.get())));
    }
  }
  return {};
}

Result<int64_t> read_expiry(std::string_view pem) {
  return expiry_of(RANKD_TRY(parse_certificate(pem)).get());
}

Result<ChainExpiry> read_chain_expiry(std::string_view pem, std::string_view authorities) {
  const Certificate certificate = RANKD_TRY(parse_certificate(pem));
  const Chain intermediates = parse_chain(pem);
  const Chain trusted = parse_chain(authorities);
  const Verifier verifier = RANKD_TRY(make_verifier(certificate, intermediates, trusted));
  // Ignore the verdict. The call is made because it builds as much of the chain as it can.
  X509_verify_cert(verifier.get());
  ERR_clear_error();
  const STACK_OF(X509)* chain = X509_STORE_CTX_get0_chain(verifier.get());
  const int untrusted = X509_STORE_CTX_get_num_untrusted(verifier.get());
  int64_t seconds = RANKD_TRY(expiry_of(certificate.get()));
  ChainExpiry first;
  for (int at = 1; at < sk_X509_num(chain); ++at) {
    const int64_t signers = RANKD_TRY(expiry_of(sk_X509_value(chain, at)));
    if (signers >= seconds) continue;
    seconds = signers;
    first.link = at < untrusted ? ChainExpiry::Link::kIntermediate : ChainExpiry::Link::kAuthority;
  }
  // A certificate may outlast what 64 bits of nanoseconds can hold.
  first.time_ns = std::clamp<int64_t>(seconds, 1, kNever / kSecond) * kSecond;
  return first;
}

std::string read_holder_uri(std::string_view pem) {
  const Result<Certificate> certificate = parse_certificate(pem);
  if (!certificate) return "";
  const Names names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate->get(), NID_subject_alt_name, nullptr, nullptr)));
  for (int at = 0; at < sk_GENERAL_NAME_num(names.get()); ++at) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), at);
    if (name->type != GEN_URI) continue;
    const ASN1_STRING* text = name->d.uniformResourceIdentifier;
    std::string uri(reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
                    ASN1_STRING_length(text));
    if (uri.starts_with("rankd://")) return uri;
  }
  return "";
}

}  // namespace rankd
