rankd_library(job SOURCES attempts.cc claims.cc exit_status.cc job_record.cc layout.cc output_loss.cc
                          peer_versions.cc request_properties.cc retry_policy.cc sample.cc trace.cc
                          tree.cc
              DEPENDS rankd::os rankd::sets rankd::wire)
