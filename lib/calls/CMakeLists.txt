rankd_library(calls SOURCES keyed_rpc.cc tls_connection.cc
              DEPENDS rankd::loop rankd::proxy_wire OpenSSL::SSL)
