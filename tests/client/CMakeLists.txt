lapse_test(client_test
  SOURCES cli_test.cc cluster_cli_test.cc eviction_lab_test.cc launcher_test.cc sdk_test.cc
          cluster_sdk_test.cc
  LIBRARIES lapse_client_cli_terminal)
target_compile_definitions(client_test PRIVATE
  LAPSE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" LAPSE_UP="${PROJECT_SOURCE_DIR}/deploy/up")
# Optimising the tests would take longer than running them.
target_compile_options(client_test PRIVATE -O0)
add_dependencies(client_test lapse lapsed)

# The manual's examples are built from the page itself, so that they cannot go stale. The first is a
# whole program, and the others are the body of sdk_tour.
set(page ${PROJECT_SOURCE_DIR}/docs/cpp-sdk.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```(.*)" block "${text}")
file(GENERATE OUTPUT sdk_example.cc CONTENT "${CMAKE_MATCH_1}")
set(text "${CMAKE_MATCH_2}")
set(examples "")
while(text MATCHES "```cpp\n([^`]*)```(.*)")
  string(APPEND examples "${CMAKE_MATCH_1}")
  set(text "${CMAKE_MATCH_2}")
endwhile()
configure_file(sdk_tour.cc.in sdk_tour.cc @ONLY)
foreach(program sdk_example sdk_tour)
  add_executable(${program} ${CMAKE_CURRENT_BINARY_DIR}/${program}.cc)
  target_link_libraries(${program} PRIVATE Lapse::client)
  target_compile_options(${program} PRIVATE -O0)
endforeach()

add_executable(sdk_writer sdk_writer.cc)
target_link_libraries(sdk_writer PRIVATE Lapse::client)
target_compile_options(sdk_writer PRIVATE -O0)
