rankd_library(formats SOURCES text_file.cc DEPENDS rankd::api rankd::os rankd::sets)
