rankd_program(rankd-gpu-usage
              SOURCES main.cc nvml.cc rocm_smi.cc
              DEPENDS rankd::frame rankd::os rankd::wire ${CMAKE_DL_LIBS})
