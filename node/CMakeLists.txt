find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1 lua5.1-bitop lua5.1-cjson)

lapse_folder(auth USES lapse_common HIDES OpenSSL::SSL)
lapse_folder(config USES lapse_node_auth lapse_replication_log lapse_storage_expiry)
lapse_folder(net USES lapse_node_config HIDES OpenSSL::SSL)
lapse_folder(core USES lapse_node_config lapse_replication_stream
  lapse_storage_eviction absl::flat_hash_set)
lapse_folder(exec USES lapse_node_core absl::btree absl::flat_hash_map)
lapse_folder(pubsub USES lapse_node_exec)
lapse_folder(scripts USES lapse_node_exec HIDES PkgConfig::lua)
lapse_folder(failover USES lapse_node_core)
lapse_folder(sentinel USES lapse_node_failover lapse_node_pubsub)
lapse_folder(assembly USES lapse_node_scripts lapse_node_sentinel)
lapse_folder(metrics USES lapse_node_assembly HIDES PkgConfig::prometheus)
lapse_folder(commands/data USES lapse_node_exec)
lapse_folder(commands/streams USES lapse_node_commands_data)
lapse_folder(commands/connection USES lapse_node_assembly)
lapse_folder(commands/admin USES lapse_node_commands_connection lapse_node_metrics)
lapse_folder(commands USES lapse_node_commands_admin lapse_node_commands_streams)
lapse_folder(resp USES lapse_node_commands lapse_node_net)
lapse_folder(grpc/operations USES lapse_node_exec)
# Only the rest link gRPC, which the thread sanitizer cannot see into.
lapse_folder(upstream USES lapse_node_assembly lapse_node_net lapse_services lapse_etcd_services)
lapse_folder(grpc USES lapse_node_commands lapse_node_grpc_operations lapse_node_upstream
  HIDES lapse_health_service gRPC::grpc++_reflection)
lapse_folder(http USES lapse_node_metrics lapse_node_upstream
  HIDES PkgConfig::httplib nlohmann_json::nlohmann_json)

add_executable(lapsed main.cc serve.cc)
target_link_libraries(lapsed PRIVATE
  lapse_node_grpc lapse_node_http lapse_node_resp lapse_replication_tools)

add_executable(print_command_help print_command_help.cc)
target_link_libraries(print_command_help PRIVATE lapse_node_commands)

# The dashboard's files are compiled in.
file(GLOB page_files CONFIGURE_DEPENDS http/page/*.css http/page/*.html http/page/*.js http/page/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND page_rows "{\"/${name}\", R\"page(${text})page\"},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_rows@" @ONLY)
target_include_directories(lapse_node_http SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# A sanitizer brings its own allocator.
if(NOT LAPSE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(lapsed PRIVATE PkgConfig::jemalloc)
endif()
