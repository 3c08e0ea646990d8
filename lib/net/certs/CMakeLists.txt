rankd_library(certs
  SOURCES certificate.cc certificate_folder.cc openssl_objects.cc revocation.cc tls_identity.cc
  DEPENDS rankd::config OpenSSL::Crypto)
