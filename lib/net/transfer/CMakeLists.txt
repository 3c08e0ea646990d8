rankd_library(transfer SOURCES file_list.cc file_sender.cc file_writer.cc folder_copy.cc
              DEPENDS rankd::channel rankd::loop)
