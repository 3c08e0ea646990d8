# CPack runs this before it packs. It adds the licence notices of the libraries that are inside the
# programs, which CPACK_RANKD_BUNDLED lists.

cmake_policy(VERSION 3.25)

if(libcsv-dev IN_LIST CPACK_RANKD_BUNDLED AND NOT CPACK_RANKD_HAS_TABLES)
  message(FATAL_ERROR "This build found no libcsv, so the package's rankrun would refuse --table. "
                      "Install libcsv-dev and run cmake and the build again, or set RANKD_TABLES "
                      "to OFF.")
endif()

set(folder ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share/doc/rankd/bundled)
set(index "The programs hold code of these packages of Debian. Their notices are in the folders
beside this file, and the licences that those name are in /usr/share/common-licenses.

")
foreach(package IN LISTS CPACK_RANKD_BUNDLED)
  if(NOT EXISTS /usr/share/doc/${package}/copyright)
    message(WARNING "${package} is not installed, so the package has no notice for that library")
    continue()
  endif()
  file(COPY /usr/share/doc/${package}/copyright DESTINATION ${folder}/${package})
  execute_process(COMMAND dpkg-query --show --showformat "\${Version}" ${package}
                  OUTPUT_VARIABLE version COMMAND_ERROR_IS_FATAL ANY)
  string(APPEND index "${package} ${version}\n")
endforeach()
if(CPACK_RANKD_HAS_TABLES)
  string(APPEND index "
libcsv is under the LGPL 2.1 or later. Its source is Debian's source package libcsv. To link rankrun
with another libcsv, build rankd from its source, as ../guides/installing.md says.
")
endif()
file(WRITE ${folder}/packages.txt "${index}")
file(CHMOD ${folder}/packages.txt PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
