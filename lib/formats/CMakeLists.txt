rankd_library(formats
  SOURCES host_file.cc intel_pinning.cc layout_words.cc rankfile.cc scheduler.cc text_file.cc words.cc
  DEPENDS rankd::api rankd::os rankd::sets)
