set(cases bounds_test.cc config_test.cc crash_test.cc grpc_input_test.cc lifecycle_test.cc
          memory_test.cc recovery_test.cc replication_test.cc
          resp_input_test.cc roles_test.cc staleness_test.cc tools_test.cc)
lapse_test(cluster_test
  SOURCES ${cases} relay.cc resp_client.cc test_node.cc
  LIBRARIES lapse_local_node lapse_services)
target_compile_definitions(cluster_test PRIVATE LAPSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(cluster_test lapsed)
# They mostly wait for other processes, and optimising them doubles their compile time.
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS -O0)
