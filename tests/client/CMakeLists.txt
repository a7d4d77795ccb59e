lapse_test(client_test
  SOURCES cli_test.cc cluster_cli_test.cc eviction_lab_test.cc launcher_test.cc sdk_test.cc
          cluster_sdk_test.cc
  LIBRARIES lapse_cli_text)
target_compile_definitions(client_test PRIVATE
  LAPSE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" LAPSE_UP="${PROJECT_SOURCE_DIR}/deploy/up")
# Optimising the tests would take longer than running them.
target_compile_options(client_test PRIVATE -O0)
add_dependencies(client_test lapse lapsed)

# The manual's example is built from the page itself, so that it cannot go stale.
set(page ${PROJECT_SOURCE_DIR}/docs/cpp-sdk.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
file(GENERATE OUTPUT sdk_example.cc CONTENT "${CMAKE_MATCH_1}")
add_executable(sdk_example ${CMAKE_CURRENT_BINARY_DIR}/sdk_example.cc)
target_link_libraries(sdk_example PRIVATE Lapse::client)
add_dependencies(client_test sdk_example)
