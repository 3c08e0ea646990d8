rankd_library(job SOURCES exit_status.cc job_record.cc DEPENDS rankd::api rankd::sets)
