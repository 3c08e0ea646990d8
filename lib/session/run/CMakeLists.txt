# The two kinds of Session, which are policies over JobAttempt. JobSession runs one job with its
# retries, its terminal and its debuggers, and JobEnding then decides the exit code. SweepSession
# keeps as many tasks running as fit, and records each in the TaskTable and the journal. The
# attempts' output goes to a JobDisplay or a SweepDisplay, which writes it on a thread of its own,
# so a stalled reader never delays a signal. RunServer lets rankctl reach a run that has no standing
# cluster.
rankd_library(sessions
  SOURCES job_display.cc job_ending.cc job_session.cc output_files.cc preload_job.cc
          prepared_sweep.cc run_server.cc standard_output.cc sweep_display.cc sweep_ending.cc
          sweep_session.cc task_queue.cc task_room.cc
  DEPENDS rankd::attempt rankd::debuggers rankd::sweep)
