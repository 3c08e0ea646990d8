rankd_library(channel SOURCES channel.cc exchange.cc open_asks.cc output_batch.cc parcel.cc
              DEPENDS rankd::job rankd::frame)
