set(fuzzers log resp snapshot)
set(harness fuzzed_files.cc fuzzed_node.cc ${PROJECT_SOURCE_DIR}/tests/support/memory_disk.cc)

if(NOT LAPSE_SANITIZE MATCHES "fuzzer")
  # Never built, but it gives clang-tidy the compile commands.
  list(TRANSFORM fuzzers APPEND _fuzzer.cc)
  add_library(lapse_fuzz_sources OBJECT EXCLUDE_FROM_ALL
    ${fuzzers} fuzzed_files.cc fuzzed_node.cc write_seeds.cc)
  target_link_libraries(lapse_fuzz_sources PRIVATE lapse_node)
  set_target_properties(lapse_fuzz_sources PROPERTIES UNITY_BUILD OFF)
  return()
endif()

# The layers are compiled as one library, without what no input reaches, so that they can share
# a precompiled header. Parsing library headers would otherwise be most of the build.
set(sources ${harness})
set(unreached
  backup disk receiver set_aside listener resp/io_loop resp/resp_server tls/.* grpc/announcement
  grpc/operations failover/elect.* failover/membership failover/promotion)
list(JOIN unreached "|" unreached)
foreach(layer common storage replication node scripts)
  get_target_property(layer_sources lapse_${layer} SOURCES)
  get_target_property(layer_dir lapse_${layer} SOURCE_DIR)
  list(FILTER layer_sources EXCLUDE REGEX "^(${unreached})\\.cc$")
  list(TRANSFORM layer_sources PREPEND ${layer_dir}/)
  list(APPEND sources ${layer_sources})
endforeach()
add_library(lapse_fuzzed STATIC ${sources})
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1 lua5.1-bitop lua5.1-cjson)
find_package(OpenSSL 3 REQUIRED)
target_link_libraries(lapse_fuzzed PUBLIC
  $<TARGET_PROPERTY:lapse_common,INTERFACE_LINK_LIBRARIES>
  absl::flat_hash_map lapse_messages OpenSSL::Crypto PkgConfig::isal PkgConfig::lua spdlog::spdlog)
target_compile_definitions(lapse_fuzzed PUBLIC
  $<TARGET_PROPERTY:lapse_common,INTERFACE_COMPILE_DEFINITIONS>)
target_precompile_headers(lapse_fuzzed PRIVATE
  <algorithm> <condition_variable> <deque> <filesystem> <functional> <map> <random> <span>
  <stop_token> <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/time/time.h> <spdlog/spdlog.h>
  <lapse/v1/log.pb.h> <lapse/v1/replication.pb.h>)
target_compile_options(lapse_messages PRIVATE -fno-sanitize=all)

function(lapse_fuzz_program name)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE lapse_fuzzed)
  target_precompile_headers(${name} REUSE_FROM lapse_fuzzed)
endfunction()

lapse_fuzz_program(write_seeds)
add_custom_target(fuzzers DEPENDS write_seeds)
foreach(name IN LISTS fuzzers)
  lapse_fuzz_program(${name}_fuzzer)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endforeach()
