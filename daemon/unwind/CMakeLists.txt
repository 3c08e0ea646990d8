rankd_program(rankd-unwind
              SOURCES folding.cc main.cc python_layout.cc python_lines.cc python_stacks.cc symbols.cc
                      unwinder.cc
              DEPENDS rankd::frame rankd::os rankd::wire PkgConfig::libdw)
