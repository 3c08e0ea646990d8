# Every library that the programs need, with the oldest release that they have been tested with.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "rankd needs GCC 12 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "scripts/build-conda brings a compiler of its own.")
endif()

# A later package asks for this. Were it not set first, a second configure would change the flags.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(SQLite3 3.40 REQUIRED)
# Older releases of CMake have only the second name, and newer ones warn of it.
if(NOT TARGET SQLite3::SQLite3)
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.4)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw>=0.188)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv>=1.44)

# Many packages refuse a request for an older major version, so find_package cannot be given one.
function(rankd_require_version package minimum)
  if(${package}_VERSION VERSION_LESS minimum)
    message(FATAL_ERROR "rankd needs ${package} ${minimum} or later, and found ${${package}_VERSION}")
  endif()
endfunction()

# Only protobuf's own package knows of the Abseil that release 22 and later need. Debian leaves that
# package out, and CMake's module serves there.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
# Without NDEBUG, gRPC's headers call a function that a release build of a recent Abseil lacks.
target_compile_definitions(gRPC::grpc++ INTERFACE NDEBUG)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
# These are only headers, and their own CMake packages differ between releases.
find_path(UTF8_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
rankd_require_version(Protobuf 3.21)
rankd_require_version(gRPC 1.51)
rankd_require_version(CLI11 2.1)
rankd_require_version(fmt 9.1)
rankd_require_version(spdlog 1.10)
rankd_require_version(tomlplusplus 3.3)

# OpenPMIx, as the target rankd::pmix.
set(RANKD_PMIX_INCLUDE_DIR "" CACHE PATH "The folder of pmix.h, where OpenPMIx has no pmix.pc")
add_library(rankd::pmix INTERFACE IMPORTED)
if(RANKD_PMIX_INCLUDE_DIR)
  find_library(RANKD_PMIX_LIBRARY pmix REQUIRED)
  file(STRINGS ${RANKD_PMIX_INCLUDE_DIR}/pmix_version.h lines
       REGEX "^#define PMIX_VERSION_(MAJOR|MINOR|RELEASE) ")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . pmix_VERSION)
  target_include_directories(rankd::pmix INTERFACE ${RANKD_PMIX_INCLUDE_DIR})
  target_link_libraries(rankd::pmix INTERFACE ${RANKD_PMIX_LIBRARY})
else()
  pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix)
  target_link_libraries(rankd::pmix INTERFACE PkgConfig::pmix)
endif()
rankd_require_version(pmix 4.2)

# What the build can do without. RANKD_HAS_<FEATURE> is 1 or 0. An option that is set to REQUIRED
# makes a missing library an error.
option(RANKD_JOURNAL "Log to systemd's journal, if libsystemd is found" ON)
option(RANKD_METRICS "Serve Prometheus metrics, if prometheus-cpp is found" ON)
option(RANKD_PAM "Pass jobs through PAM, if libpam is found" ON)
option(RANKD_POSTGRESQL "Offer PostgreSQL as the store, if libpq is found" ON)
option(RANKD_REFLECTION "Serve gRPC's reflection, if its .proto files are found" ON)
option(RANKD_TABLES "Read a sweep's table, if libcsv is found" ON)
pkg_check_modules(systemd QUIET IMPORTED_TARGET libsystemd>=239)
pkg_check_modules(prometheus QUIET IMPORTED_TARGET prometheus-cpp-pull>=1.0)
pkg_check_modules(libpq QUIET IMPORTED_TARGET libpq>=14)
find_path(PAM_INCLUDE_DIR security/pam_appl.h)
find_library(PAM_LIBRARY pam)
find_path(GRPC_PROTO_DIR grpc/reflection/v1/reflection.proto
          PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/grpc-proto)

# libcsv, as the target rankd::libcsv. The archive is preferred, since every start of rankrun would
# pay for a shared library. conda-forge has no libcsv, so a build with its compilers takes the
# system's. The header is copied, because the system's other headers must not hide conda's.
find_file(LIBCSV_HEADER csv.h PATHS /usr/include)
find_library(LIBCSV_LIBRARY NAMES libcsv.a csv
             PATHS /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu /usr/lib64)
set(libcsv_FOUND FALSE)
if(LIBCSV_HEADER AND LIBCSV_LIBRARY)
  set(libcsv_FOUND TRUE)
  configure_file(${LIBCSV_HEADER} ${PROJECT_BINARY_DIR}/libcsv/csv.h COPYONLY)
  add_library(rankd::libcsv INTERFACE IMPORTED)
  target_include_directories(rankd::libcsv INTERFACE ${PROJECT_BINARY_DIR}/libcsv)
  target_link_libraries(rankd::libcsv INTERFACE ${LIBCSV_LIBRARY})
endif()

set(left_out "")
macro(rankd_feature feature found needs effect)
  if(RANKD_${feature} AND ${found})
    set(RANKD_HAS_${feature} 1)
  elseif(RANKD_${feature} STREQUAL "REQUIRED")
    message(FATAL_ERROR "RANKD_${feature} needs ${needs}, which was not found. Install it, or set "
                        "RANKD_${feature} to OFF, and then ${effect}.")
  else()
    set(RANKD_HAS_${feature} 0)
    string(APPEND left_out "  RANKD_${feature} (needs ${needs}): ${effect}\n")
  endif()
endmacro()
rankd_feature(JOURNAL systemd_FOUND libsystemd "the daemons log plain lines to stderr")
rankd_feature(METRICS prometheus_FOUND prometheus-cpp "rankctld refuses metrics_listen")
rankd_feature(PAM PAM_INCLUDE_DIR libpam "rankd refuses pam_service")
rankd_feature(POSTGRESQL libpq_FOUND libpq "rankctld has only SQLite, and no standby")
rankd_feature(REFLECTION GRPC_PROTO_DIR grpc-proto "tools such as grpcurl need the .proto files")
rankd_feature(TABLES libcsv_FOUND libcsv "rankrun refuses --table")
# The tests read this file.
file(WRITE ${PROJECT_BINARY_DIR}/left-out.txt "${left_out}")
if(left_out)
  message(NOTICE "This build of rankd leaves out:\n${left_out}")
endif()
