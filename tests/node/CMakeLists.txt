lapse_test(node_test
  SOURCES config_file_test.cc election_test.cc etcd_version_test.cc
          eviction_test.cc large_value_test.cc machine_test.cc
          memory_limit_test.cc operations_test.cc options_test.cc parsing_test.cc resp_test.cc
          role_file_test.cc scheduler_test.cc set_aside_test.cc shared_value_test.cc
          stale_read_test.cc transaction_test.cc undo_test.cc pacing_test.cc
  LIBRARIES lapse_node_fixtures)
