rankd_program(rankd-unwind SOURCES folding.cc main.cc symbols.cc unwinder.cc
              DEPENDS rankd::frame rankd::os rankd::wire PkgConfig::libdw)
