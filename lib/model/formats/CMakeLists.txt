rankd_library(formats
  SOURCES command_output.cc cpu_bind.cc duration.cc flux.cc host_file.cc intel_pinning.cc
          layout_words.cc login.cc parameter_file.cc parent_rank.cc rankfile.cc scheduler.cc
          shell_words.cc text_file.cc words.cc
  DEPENDS rankd::api rankd::os rankd::sets)
