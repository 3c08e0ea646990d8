# Runs one attempt at a job or at a sweep's task. JobAttempt is the way in. Its AttachedJob submits
# the JobSpec over a JobLink, folds the controller's events into a JobRecord, passes signals on, and
# rides out a daemon's restart within WaitLimits. JobAttempt hands each event and packet to its
# parts: JobStreams for the ranks' input and output, JobNotices for messages about waits and
# placement, and PreloadSender and ResultReceiver for files. Output and messages leave through an
# AttemptDisplay, and the result through a callback. Times and timeouts come from a SessionClock,
# which tests replace.
rankd_library(attempt
  SOURCES attached_job.cc input_copy.cc job_attempt.cc job_notices.cc job_streams.cc
          launcher_signals.cc preload_files.cc preload_sender.cc result_folder.cc result_receiver.cc
          session_clock.cc standard_input.cc
  DEPENDS rankd::cluster_client rankd::command_line rankd::report rankd::transfer)
