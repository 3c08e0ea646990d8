rankd_library(inspect
  SOURCES crash_watch.cc exec_sessions.cc idle_watch.cc inspector.cc process_tree.cc
          stack_sampling.cc tracer.cc usage.cc wireup_watch.cc
  DEPENDS rankd::ranks)
