# Installs a folder of links to rankrun for each profile in lib/cli/options/profiles. rankrun finds
# its profile by the folder's name. No folder is on PATH by default, so the links hide no launcher.
set(drop_in ${CMAKE_INSTALL_LIBEXECDIR}/rankd/drop-in)
set(staged ${CMAKE_CURRENT_BINARY_DIR}/links)
# Otherwise a link that is no longer listed below would stay in a reused build tree.
file(REMOVE_RECURSE ${staged} ${PROJECT_BINARY_DIR}/drop-in)

# drop_in_links(FOLDER NAME...) makes them for the build tree, and for the installed one.
function(drop_in_links folder)
  set(built ${PROJECT_BINARY_DIR}/drop-in/${folder})
  file(MAKE_DIRECTORY ${built} ${staged}/${folder})
  file(RELATIVE_PATH built_rankrun ${built} ${PROJECT_BINARY_DIR}/bin/rankrun)
  file(RELATIVE_PATH installed_rankrun ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rankd/drop-in/${folder}
       ${CMAKE_INSTALL_FULL_BINDIR}/rankrun)
  foreach(name IN LISTS ARGN)
    file(CREATE_LINK ${built_rankrun} ${built}/${name} SYMBOLIC)
    file(CREATE_LINK ${installed_rankrun} ${staged}/${folder}/${name} SYMBOLIC)
  endforeach()
endfunction()

drop_in_links(openmpi mpirun mpiexec orterun oshrun shmemrun)
drop_in_links(mpich mpirun mpiexec mpiexec.hydra)
drop_in_links(intel mpirun mpiexec mpiexec.hydra)
drop_in_links(pals mpirun mpiexec)
install(DIRECTORY ${staged}/ DESTINATION ${drop_in})
