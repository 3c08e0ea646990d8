include(CMakePackageConfigHelpers)

# It is static because the messages' classes change size whenever the API gains a field.
add_library(rankd_client STATIC client.cc $<TARGET_OBJECTS:rankd_api>)
add_library(rankd::client ALIAS rankd_client)
add_dependencies(rankd_client rankd_api)
set_target_properties(rankd_client PROPERTIES EXPORT_NAME client POSITION_INDEPENDENT_CODE ON)
target_compile_features(rankd_client INTERFACE cxx_std_17)
target_include_directories(rankd_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(rankd_client SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/proto>)
target_link_libraries(rankd_client PUBLIC protobuf::libprotobuf PRIVATE gRPC::grpc++)

# A test builds the example against the installed package. This gives the linter its flags.
add_executable(run_in_allocation EXCLUDE_FROM_ALL ../examples/run_in_allocation.cc)
target_link_libraries(run_in_allocation PRIVATE rankd::client)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rankd)
install(TARGETS rankd_client EXPORT rankd-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT rankd-targets NAMESPACE rankd:: DESTINATION ${package_dir})
write_basic_package_version_file(rankd-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES rankd-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/rankd-config-version.cmake
        DESTINATION ${package_dir})
install(FILES rankd/client.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rankd)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/rankd/v1 ${PROJECT_BINARY_DIR}/proto/rankd/v1
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rankd FILES_MATCHING PATTERN *.proto PATTERN *.h)
install(DIRECTORY ../examples/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples/api)
