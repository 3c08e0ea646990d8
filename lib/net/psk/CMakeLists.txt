# The interfaces alone, for libraries that rankrun links and that must not bring OpenSSL along.
add_library(rankd_calls INTERFACE)
rankd_use(rankd_calls INTERFACE rankd::loop rankd::wire)
add_library(rankd::calls ALIAS rankd_calls)

rankd_library(psk SOURCES key_pair.cc keyed_rpc.cc tls_connection.cc
              DEPENDS rankd::calls rankd::proxy_wire OpenSSL::SSL)
