lapse_test(replication_test
  SOURCES change_feed_test.cc copy_ids_test.cc durability_test.cc format_test.cc in_sync_set_test.cc
          journal_test.cc late_key_test.cc lease_test.cc link_faults_test.cc loading_limit_test.cc
          log_queue_test.cc log_test.cc memory_backlog_test.cc rename_test.cc repair_test.cc small_disk_test.cc
          stream_test.cc threaded_stream_test.cc torn_tail_test.cc
  LIBRARIES lapse_node_fixtures)

# It has one thread, so it is a program of its own that ThreadSanitizer need not run.
lapse_test(simulation_test
  SOURCES simulation/chronicle.cc simulation/clients.cc simulation/cluster.cc simulation/faults.cc
          simulation/machine.cc simulation/simulation_test.cc simulation/workload.cc
          simulation/failover/checker.cc simulation/failover/client_connection.cc
          simulation/failover/elected_cluster.cc simulation/failover/etcd_model.cc
          simulation/failover/fault_injector.cc simulation/failover/fault_sequences.cc
          simulation/failover/healing.cc
          simulation/failover/host.cc simulation/failover/peer_stream.cc
  LIBRARIES lapse_node_fixtures)
# It reads a whole store after each step.
set_source_files_properties(simulation/chronicle.cc PROPERTIES COMPILE_OPTIONS -O2)
