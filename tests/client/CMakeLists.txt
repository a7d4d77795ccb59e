lapse_test(client_test
  SOURCES cli_test.cc cluster_cli_test.cc eviction_lab_test.cc launcher_test.cc sdk_test.cc
          cluster_sdk_test.cc
  LIBRARIES lapse_client_cli_terminal)
target_compile_definitions(client_test PRIVATE
  LAPSE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" LAPSE_UP="${PROJECT_SOURCE_DIR}/deploy/up")
# Optimising the tests would take longer than running them.
target_compile_options(client_test PRIVATE -O0)
add_dependencies(client_test lapse lapsed)

# test_cpp_sdk.py builds the manual's examples with this program's commands.
add_executable(sdk_writer sdk_writer.cc)
target_link_libraries(sdk_writer PRIVATE Lapse::client)
target_compile_options(sdk_writer PRIVATE -O0)
