rankd_library(certs SOURCES certificate.cc certificate_folder.cc tls_identity.cc
              DEPENDS rankd::config OpenSSL::Crypto)
