add_subdirectory(cpp)
add_subdirectory(lab)
add_subdirectory(cli)
