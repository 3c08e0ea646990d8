rankd_program(rankd-proxy SOURCES lead.cc main.cc member.cc proxy_node.cc
              DEPENDS rankd::embedded rankd::node_host rankd::tree)
