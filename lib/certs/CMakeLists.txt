rankd_library(certs SOURCES certificate.cc certificate_folder.cc
              DEPENDS rankd::config OpenSSL::Crypto)
