# Runs one attempt.
rankd_library(attempt
  SOURCES attached_job.cc input_copy.cc job_attempt.cc job_notices.cc job_streams.cc
          launcher_signals.cc preload_files.cc preload_sender.cc result_folder.cc result_receiver.cc
          standard_input.cc
  DEPENDS rankd::cluster_client rankd::command_line rankd::report rankd::transfer)
