lapse_test(replication_test
  SOURCES format_test.cc journal_test.cc simulation_test.cc stream_test.cc
  LIBRARIES lapse_node_fixtures)
