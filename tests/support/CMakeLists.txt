# Fixtures for the layers that run under ThreadSanitizer, so nothing here may link gRPC.
add_library(lapse_store_fixtures STATIC keyspace.cc test_store.cc)
target_link_libraries(lapse_store_fixtures PUBLIC lapse_storage_eviction lapse_storage_expiry GTest::gmock)

add_library(lapse_node_fixtures STATIC
  memory_disk.cc memory_link.cc memory_node.cc random_command.cc)
target_link_libraries(lapse_node_fixtures
  PUBLIC lapse_store_fixtures lapse_node_resp lapse_node_grpc_operations lapse_replication_tools
         lapse_client_lab_os)

# The work is done in the layers under test, and optimising tests doubles their compile time.
target_compile_options(lapse_store_fixtures PUBLIC -O0)
