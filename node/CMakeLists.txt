find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

# Everything but gRPC, which the thread sanitizer cannot see into.
add_library(lapse_node STATIC
  address.cc authorization.cc connected_client.cc counters.cc gate.cc gate_inside.cc glob.cc
  links.cc listener.cc node.cc node_roles.cc notifications.cc password.cc read_bounds.cc
  role_file.cc
  commands/algebra_commands.cc commands/bit_commands.cc commands/call.cc
  commands/client_commands.cc commands/client_filter.cc commands/collections.cc commands/command.cc
  commands/connection_commands.cc commands/connections.cc commands/deadline_commands.cc
  commands/describe_commands.cc commands/error_status.cc commands/floats.cc
  commands/hash_commands.cc commands/info.cc
  commands/key_commands.cc commands/list_commands.cc commands/number_commands.cc
  commands/pubsub_commands.cc commands/range_commands.cc commands/recorded_reply.cc
  commands/replication_commands.cc commands/save_commands.cc commands/scan_options.cc
  commands/script_commands.cc commands/sentinel_commands.cc commands/server_commands.cc
  commands/sentinel_port_commands.cc
  commands/set_commands.cc commands/slowlog_commands.cc commands/sorted_set_commands.cc
  commands/string_commands.cc commands/syntax.cc commands/time_argument.cc
  commands/transaction_commands.cc commands/unknown.cc commands/value_commands.cc
  failover/cluster_id.cc failover/kept_file.cc failover/known_members.cc
  failover/member_removal.cc
  failover/board.cc failover/election.cc failover/elector.cc failover/in_sync_list.cc
  failover/membership.cc
  failover/promotion.cc failover/roster.cc
  grpc/announcement.cc grpc/encoded_results.cc grpc/operations.cc grpc/value_reply.cc
  metrics/command_timer.cc metrics/reading.cc metrics/slow_log.cc
  options/foreign_options.cc options/nearest_name.cc options/notification_letters.cc
  options/option_table.cc options/options.cc options/reader.cc options/replace_file.cc
  options/rewrite.cc options/secrets.cc options/small_file.cc options/startup.cc options/values.cc
  pubsub/broker.cc pubsub/pattern.cc pubsub/subscriber.cc
  resp/conversation.cc resp/io_loop.cc resp/parser.cc resp/resp_server.cc
  sentinel/own_state.cc sentinel/sentinel.cc sentinel/topology.cc sentinel/view.cc
  tls/handshake_diagnosis.cc tls/openssl.cc tls/tls_files.cc tls/tls_stream.cc
  transactions/multi.cc)
target_link_libraries(lapse_node PUBLIC lapse_replication PRIVATE absl::flat_hash_map OpenSSL::SSL)

pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1 lua5.1-bitop lua5.1-cjson)
# Apart, so that only these see Lua's headers.
add_library(lapse_scripts OBJECT
  scripts/conversions.cc scripts/declaration.cc scripts/engine.cc scripts/environment.cc
  scripts/json_library.cc scripts/msgpack_library.cc scripts/patterns.cc scripts/redis_library.cc
  scripts/sandbox.cc scripts/script_cache.cc scripts/standard_library.cc scripts/struct_library.cc
  scripts/watchdog.cc)
target_link_libraries(lapse_scripts PRIVATE lapse_replication PkgConfig::lua)
target_link_libraries(lapse_node PRIVATE lapse_scripts)

add_executable(lapsed
  main.cc serve.cc
  grpc/admin_service.cc grpc/cache_service.cc grpc/etcd_client.cc grpc/grpc_server.cc grpc/guard.cc
  grpc/health_service.cc grpc/peer_diagnosis.cc grpc/replication_service.cc grpc/upstream_link.cc
  grpc/etcd_diagnosis.cc grpc/etcd_endpoints.cc grpc/sentinel_calls.cc grpc/watch_service.cc
  grpc/reach.cc
  http/dashboard.cc http/dashboard_json.cc http/dashboard_survey.cc http/http_server.cc
  metrics/exposition.cc metrics/recorder.cc metrics/reports.cc)
target_link_libraries(lapsed PRIVATE
  lapse_node lapse_services lapse_etcd_services lapse_health_service
  gRPC::grpc++_reflection PkgConfig::httplib
  PkgConfig::prometheus nlohmann_json::nlohmann_json)

# The dashboard's files are compiled in.
file(GLOB page_files CONFIGURE_DEPENDS http/page/*.css http/page/*.html http/page/*.js http/page/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND page_rows "{\"/${name}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_rows@" @ONLY)
target_include_directories(lapsed SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# A sanitizer brings its own allocator.
if(NOT LAPSE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(lapsed PRIVATE PkgConfig::jemalloc)
endif()
