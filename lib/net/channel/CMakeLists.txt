rankd_library(channel SOURCES channel.cc exchange.cc pending_requests.cc output_batch.cc packet_view.cc
                              sample_tree.cc
              DEPENDS rankd::job rankd::frame)
