lapse_test(cluster_test
  SOURCES bounds_test.cc config_test.cc crash_test.cc grpc_input_test.cc lifecycle_test.cc
          memory_test.cc recovery_test.cc relay.cc replication_test.cc resp_client.cc
          resp_input_test.cc roles_test.cc staleness_test.cc test_node.cc tools_test.cc
  LIBRARIES lapse_client_lab lapse_services)
target_compile_definitions(cluster_test PRIVATE LAPSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# They mostly wait for other processes, and optimising them doubles their compile time.
target_compile_options(cluster_test PRIVATE -O0)
add_dependencies(cluster_test lapsed)
