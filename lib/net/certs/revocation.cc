#include "lib/net/certs/revocation.h"

#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <array>
#include <span>

#include "lib/net/certs/openssl_objects.h"

namespace rankd {
namespace {

using RevocationList = std::unique_ptr<X509_CRL, Freer<X509_CRL_free>>;
using Time = std::unique_ptr<ASN1_TIME, Freer<ASN1_TIME_free>>;

RevocationList next_list(const Buffer& buffer) {
  return RevocationList(PEM_read_bio_X509_CRL(buffer.get(), nullptr, nullptr, nullptr));
}

std::string id_of(const X509_NAME* issuer, const ASN1_INTEGER* serial) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  X509_NAME_digest(issuer, EVP_sha256(), digest.data(), nullptr);
  const std::span digits(ASN1_STRING_get0_data(serial), ASN1_STRING_length(serial));
  return fmt::format("{:02x}:{:02x}", fmt::join(std::span(digest).first(8), ""),
                     fmt::join(digits, ""));
}

bool add_entry(X509_CRL* list, X509* certificate, ASN1_TIME* now) {
  if (X509_REVOKED* known = nullptr; X509_CRL_get0_by_cert(list, &known, certificate) != 0)
    return true;
  X509_REVOKED* entry = X509_REVOKED_new();
  return X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(certificate)) == 1 &&
         X509_REVOKED_set_revocationDate(entry, now) == 1 &&
         X509_CRL_add0_revoked(list, entry) == 1;
}

bool is_signed_by_one_of(X509_CRL* list, const Chain& signers) {
  for (int at = 0; at < sk_X509_num(signers.get()); ++at) {
    X509* signer = sk_X509_value(signers.get(), at);
    if (X509_NAME_cmp(X509_get_subject_name(signer), X509_CRL_get_issuer(list)) == 0 &&
        X509_CRL_verify(list, X509_get0_pubkey(signer)) == 1) {
      return true;
    }
  }
  ERR_clear_error();
  return false;
}

void add_ids(X509_CRL* list, std::vector<std::string>& ids) {
  const STACK_OF(X509_REVOKED)* entries = X509_CRL_get_REVOKED(list);
  for (int at = 0; at < sk_X509_REVOKED_num(entries); ++at) {
    ids.push_back(id_of(X509_CRL_get_issuer(list),
                        X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, at))));
  }
}

}  // namespace

Result<std::string> certificate_id(std::string_view pem) {
  const Certificate certificate = RANKD_TRY(parse_certificate(pem));
  return id_of(X509_get_issuer_name(certificate.get()), X509_get0_serialNumber(certificate.get()));
}

Result<std::string> make_revocation_list(const KeyedCertificate& authority,
                                         std::string_view earlier, std::string_view certificates) {
  const Signer signer = RANKD_TRY(parse_signer(authority));
  const X509_NAME* issuer = X509_get_subject_name(signer.certificate.get());
  const RevocationList list =
      earlier.empty() ? RevocationList(X509_CRL_new()) : next_list(buffer_over(earlier));
  if (!list) return openssl_failure("not a revocation list in PEM");
  const Time now(X509_gmtime_adj(nullptr, 0));
  bool made =
      X509_CRL_set_version(list.get(), X509_CRL_VERSION_2) == 1 &&
      X509_CRL_set_issuer_name(list.get(), issuer) == 1 &&
      X509_CRL_set1_lastUpdate(list.get(), now.get()) == 1 &&
      X509_CRL_set1_nextUpdate(list.get(), X509_get0_notAfter(signer.certificate.get())) == 1;
  const Chain chain = parse_chain(certificates);
  for (int at = 0; made && at < sk_X509_num(chain.get()); ++at) {
    X509* certificate = sk_X509_value(chain.get(), at);
    if (X509_NAME_cmp(X509_get_issuer_name(certificate), issuer) == 0)
      made = add_entry(list.get(), certificate, now.get());
  }
  const Buffer pem(BIO_new(BIO_s_mem()));
  if (!made || X509_CRL_sort(list.get()) != 1 ||
      X509_CRL_sign(list.get(), signer.key.get(), EVP_sha256()) <= 0 ||
      PEM_write_bio_X509_CRL(pem.get(), list.get()) != 1) {
    return openssl_failure("cannot make the revocation list");
  }
  return text_of(pem);
}

std::vector<SignedList> find_signed_lists(std::string_view pem, std::string_view signers) {
  const Chain trusted = parse_chain(signers);
  const Buffer buffer = buffer_over(pem);
  std::vector<SignedList> found;
  while (const RevocationList list = next_list(buffer)) {
    const Buffer text(BIO_new(BIO_s_mem()));
    if (!is_signed_by_one_of(list.get(), trusted) ||
        PEM_write_bio_X509_CRL(text.get(), list.get()) != 1)
      continue;
    found.push_back({text_of(text)});
    add_ids(list.get(), found.back().certificates);
  }
  ERR_clear_error();
  return found;
}

Result<std::vector<std::string>> read_revocation_lists(std::string_view pem,
                                                       std::string_view signers) {
  const Chain trusted = parse_chain(signers);
  const Buffer buffer = buffer_over(pem);
  RevocationList list = next_list(buffer);
  if (!list) return openssl_failure("not a revocation list in PEM");
  std::vector<std::string> ids;
  for (; list; list = next_list(buffer)) {
    if (!is_signed_by_one_of(list.get(), trusted))
      return fail_as(ErrorKind::kDenied,
                     "the cluster's authority has not signed this revocation list");
    add_ids(list.get(), ids);
  }
  ERR_clear_error();
  return ids;
}

}  // namespace rankd
