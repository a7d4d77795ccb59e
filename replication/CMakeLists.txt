pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

add_library(lapse_replication STATIC
  applier.cc backup.cc change_feed.cc compactor.cc copy_ids.cc crc.cc
  compatibility.cc delay_line.cc digest.cc disk.cc dump.cc
  file_copy.cc frame.cc frame_file.cc history.cc in_sync_set.cc journal.cc
  journal_compaction.cc journal_loading.cc lease.cc
  lineage.cc log.cc log_files.cc log_queue.cc log_salvage.cc log_scan.cc log_skimmer.cc
  manifest.cc message.cc message_relay.cc receiver.cc
  record.cc repair.cc replayer.cc sender.cc set_aside.cc snapshot_scan.cc snapshot_writer.cc
  set_aside_files.cc spool.cc torn_tail.cc verifier.cc)
target_link_libraries(lapse_replication
  PUBLIC lapse_storage lapse_messages spdlog::spdlog
  PRIVATE PkgConfig::isal)
