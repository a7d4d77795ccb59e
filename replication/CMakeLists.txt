pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

lapse_folder(format USES lapse_storage_keyspace lapse_messages spdlog::spdlog HIDES PkgConfig::isal)
lapse_folder(log USES lapse_replication_format)
lapse_folder(in_sync USES lapse_replication_log)
lapse_folder(snapshot USES lapse_replication_log lapse_storage_eviction absl::flat_hash_set)
lapse_folder(journal USES lapse_replication_in_sync lapse_replication_snapshot)
lapse_folder(stream USES lapse_replication_journal absl::btree absl::flat_hash_set)
lapse_folder(tools USES lapse_replication_snapshot)
