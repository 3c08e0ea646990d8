# rankd_protos(NAME file...) compiles messages into rankd::NAME. It leaves the protobuf runtime to
# each program: those that load gRPC must share its copy, and the others start faster without it.
function(rankd_protos name)
  set(sources)
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${proto}
      DEPENDS ${proto}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    list(APPEND sources ${stem}.pb.cc)
  endforeach()
  rankd_library(${name} SOURCES ${sources})
  target_link_libraries(rankd_${name} INTERFACE $<TARGET_PROPERTY:PROTOBUF_RUNTIME>)
  target_include_directories(rankd_${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}
    $<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(rankd_${name} PRIVATE -w)
  # Generated files reuse the names of their static tables.
  set_target_properties(rankd_${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

rankd_protos(api rankd/v1/placement.proto rankd/v1/job.proto rankd/v1/status.proto
             rankd/v1/requests.proto rankd/v1/controller.proto)
# The client library carries these objects, and may end up in a plug-in.
set_target_properties(rankd_api PROPERTIES POSITION_INDEPENDENT_CODE ON)
rankd_protos(wire rankd/wire/inspection.proto rankd/wire/client.proto rankd/wire/dynamic.proto
             rankd/wire/shepherd.proto rankd/wire/node.proto rankd/wire/tool.proto)
target_link_libraries(rankd_wire PUBLIC rankd::api)
rankd_protos(records_wire rankd/wire/records.proto)
rankd_protos(proxy_wire rankd/wire/proxy.proto)
rankd_protos(launch_wire rankd/wire/launch.proto)
rankd_protos(health grpc/health/v1/health.proto)

# Private copies of protobuf and libstdc++ make a program start several times faster. They need both
# archives, and a protobuf before release 22: later ones load Abseil, and the shared libstdc++ too.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" RANKD_HAS_STATIC_LIBSTDCXX)
get_target_property(shared_protobuf protobuf::libprotobuf LOCATION)
cmake_path(REPLACE_FILENAME shared_protobuf libprotobuf.a OUTPUT_VARIABLE archive)
if(Protobuf_VERSION MATCHES "^3\\.21\\." AND EXISTS ${archive} AND RANKD_HAS_STATIC_LIBSTDCXX)
  # This is the constructor of google::protobuf::internal::AddDescriptorsRunner in release 21.
  set(registration _ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE)
  rankd_library(lazy_descriptors SOURCES lazy_descriptors.cc)
  target_compile_definitions(rankd_lazy_descriptors PRIVATE RANKD_REGISTRATION="${registration}")
  target_link_options(rankd_lazy_descriptors INTERFACE
                      LINKER:--wrap=${registration},--undefined=__wrap_${registration})
  set_target_properties(rankd_lazy_descriptors PROPERTIES PROTOBUF_ARCHIVE ${archive})
else()
  message(STATUS "rankrun and the shepherd load the shared protobuf, which makes them start slower")
endif()

# rankd_link_for_quick_start(TARGET) is for a program that starts with each job, and has no gRPC.
function(rankd_link_for_quick_start name)
  target_link_options(${name} PRIVATE LINKER:--as-needed,--gc-sections)
  if(TARGET rankd::lazy_descriptors)
    get_target_property(archive rankd::lazy_descriptors PROTOBUF_ARCHIVE)
    set_target_properties(${name} PROPERTIES PROTOBUF_RUNTIME ${archive})
    target_link_libraries(${name} PRIVATE rankd::lazy_descriptors)
    target_link_options(${name} PRIVATE "$<$<NOT:$<CONFIG:Debug>>:-static-libstdc++;-static-libgcc>")
  else()
    set_target_properties(${name} PROPERTIES PROTOBUF_RUNTIME protobuf::libprotobuf)
  endif()
endfunction()
