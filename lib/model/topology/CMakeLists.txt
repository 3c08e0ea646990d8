rankd_library(topology SOURCES device_files.cc full_machine.cc gpu_device.cc hwloc_machine.cc
                               hwloc_nics.cc machine_cache.cc mig_instances.cc nic.cc nvidia_smi.cc
                               topology.cc
              DEPENDS rankd::os rankd::sets PkgConfig::hwloc)
