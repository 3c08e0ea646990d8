add_subdirectory(controller)
add_subdirectory(node)
add_subdirectory(shepherd)
add_subdirectory(unwind)
