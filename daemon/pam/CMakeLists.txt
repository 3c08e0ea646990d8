rankd_program(rankd-pam SOURCES main.cc DEPENDS rankd::supervise ${PAM_LIBRARY})
target_include_directories(rankd-pam SYSTEM PRIVATE ${PAM_INCLUDE_DIR})
