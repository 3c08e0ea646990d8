rankd_library(certs
  SOURCES certificate.cc certificate_folder.cc durable_files.cc known_revocations.cc
          openssl_objects.cc private_files.cc revocation.cc tls_identity.cc
  DEPENDS rankd::config OpenSSL::Crypto)
