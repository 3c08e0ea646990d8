rankd_library(transfer SOURCES file_list.cc file_sender.cc file_writer.cc folder_copy.cc
                              stream_hash.cc
              DEPENDS rankd::channel rankd::loop)
target_include_directories(rankd_transfer SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
