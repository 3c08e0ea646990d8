rankd_library(supervise
  SOURCES gpu_watch.cc host_claims.cc job_cgroup.cc job_folder.cc journal.cc node_runtime.cc
          shepherd_process.cc
  DEPENDS rankd::channel rankd::formats rankd::loop rankd::agent rankd::topology)
