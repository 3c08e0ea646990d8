rankd_library(supervise
  SOURCES gpu_watch.cc handshake.cc host_claims.cc job_cgroup.cc job_folder.cc job_preparations.cc
          journal.cc nic_watch.cc node_runtime.cc pam_service.cc shepherd_process.cc
          start_faults.cc
  DEPENDS rankd::channel rankd::deployment rankd::formats rankd::loop rankd::agent rankd::topology)
