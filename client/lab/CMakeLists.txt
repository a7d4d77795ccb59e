add_library(lapse_local_node STATIC
  child_process.cc local_node.cc port_reservation.cc temp_dir.cc wait.cc)
target_link_libraries(lapse_local_node PUBLIC lapse_client lapse_common absl::function_ref
  PRIVATE absl::random_random)

add_library(lapse_lab STATIC
  evicting_node.cc exact_lru.cc expiry.cc hit_ratio.cc interrupt.cc stale_read.cc three_bands.cc
  trace.cc)
target_link_libraries(lapse_lab PUBLIC lapse_local_node PRIVATE absl::flat_hash_map)
