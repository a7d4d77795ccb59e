add_library(lapse_storage STATIC
  expirer.cc heap.cc key_hasher.cc large_string.cc minima_tree.cc reclaimer.cc segment.cc shard.cc
  store.cc table.cc transaction.cc transaction_walks.cc)
target_link_libraries(lapse_storage PUBLIC lapse_common)
