rankd_library(job SOURCES exit_status.cc job_record.cc layout.cc output_loss.cc tree.cc DEPENDS rankd::wire rankd::sets)
