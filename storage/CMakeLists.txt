add_library(lapse_storage STATIC
  donor.cc expirer.cc heap.cc key_hasher.cc large_string.cc lookahead.cc minima_tree.cc
  reclaimer.cc segment.cc shard.cc store.cc table.cc transaction.cc transaction_collections.cc
  transaction_eviction.cc transaction_events.cc transaction_walks.cc watches.cc
  eviction/evictor.cc eviction/hit_density.cc eviction/upkeep.cc
  values/block_list.cc values/collection.cc values/member_table.cc values/packed.cc
  values/score_tree.cc values/views.cc)
target_link_libraries(lapse_storage PUBLIC lapse_common)
