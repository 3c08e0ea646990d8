# The links by other launchers' names. They are on nobody's PATH until they put them there, so they
# hide no launcher. rankrun knows each launcher's folder by its name: see stand_in.cc.
set(drop_in ${CMAKE_INSTALL_LIBEXECDIR}/rankd/drop-in)
set(staged ${CMAKE_CURRENT_BINARY_DIR}/links)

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

drop_in_links("" mpirun mpiexec mpiexec.hydra)
drop_in_links(openmpi mpirun mpiexec orterun oshrun shmemrun)
drop_in_links(mpich mpirun mpiexec mpiexec.hydra)
drop_in_links(intel mpirun mpiexec mpiexec.hydra)
drop_in_links(pals mpirun mpiexec)
install(DIRECTORY ${staged}/ DESTINATION ${drop_in})
