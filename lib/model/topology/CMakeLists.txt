rankd_library(topology SOURCES full_machine.cc gpu_device.cc hwloc_machine.cc nvidia_wake.cc
                               topology.cc machine_cache.cc
              DEPENDS rankd::os rankd::sets PkgConfig::hwloc)
