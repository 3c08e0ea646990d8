rankd_library(inspect
  SOURCES crash_watch.cc exec_sessions.cc gpu_usage.cc idle_watch.cc inspector.cc process_tree.cc
          progress_file.cc stack_sampling.cc tracer.cc usage.cc wireup_watch.cc
  DEPENDS rankd::ranks)
