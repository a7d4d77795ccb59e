# Only the preset `fuzz` builds these. The others have them for clang-tidy's compile commands.
add_library(lapse_fuzz_harness STATIC EXCLUDE_FROM_ALL
  fuzzed_files.cc fuzzed_node.cc ${PROJECT_SOURCE_DIR}/tests/support/memory_disk.cc)
target_link_libraries(lapse_fuzz_harness PUBLIC lapse_node_resp lapse_replication_tools)

add_custom_target(fuzzers)
foreach(program log_fuzzer resp_fuzzer snapshot_fuzzer write_seeds)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cc)
  target_link_libraries(${program} PRIVATE lapse_fuzz_harness)
  if(program MATCHES "_fuzzer$")
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  endif()
  add_dependencies(fuzzers ${program})
endforeach()

if(LAPSE_SANITIZE MATCHES "fuzzer")
  target_compile_options(lapse_messages PRIVATE -fno-sanitize=all)
endif()
