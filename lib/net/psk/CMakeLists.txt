rankd_library(psk SOURCES keyed_rpc.cc tls_connection.cc
              DEPENDS rankd::loop rankd::proxy_wire rankd::wire OpenSSL::SSL)
