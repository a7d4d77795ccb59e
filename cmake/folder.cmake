# Makes a library of the sources in `folder`, without its subfolders. It is named by its path:
# node/commands/data is lapse_node_commands_data. USES are the targets whose headers it includes,
# and HIDES those that only its sources include.
function(lapse_folder folder)
  cmake_parse_arguments(arg "" "" "USES;HIDES" ${ARGN})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  string(MAKE_C_IDENTIFIER lapse_${path} target)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_HIDES})
  # Sanitized tests spend their time in these. Optimizing the rest would take longer than it saves.
  if(LAPSE_SANITIZE AND NOT LAPSE_SANITIZE MATCHES "fuzzer" AND path MATCHES "^(storage|replication)/")
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()
