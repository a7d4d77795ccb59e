lapse_test(client_test
  SOURCES cli_test.cc launcher_test.cc sdk_test.cc
  LIBRARIES lapse_cli_text lapse_local_node)
target_compile_definitions(client_test PRIVATE
  LAPSE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" LAPSE_UP="${PROJECT_SOURCE_DIR}/deploy/up")
# Optimising the tests would take longer than running them.
target_compile_options(client_test PRIVATE -O0)
add_dependencies(client_test lapse lapsed)
