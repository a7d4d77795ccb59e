add_executable(reference reference.cc)
target_link_libraries(reference PRIVATE lapse_node_commands)

foreach(page commands options)
  add_test(NAME Docs.ThePageOf_${page}_MatchesItsTable
    COMMAND sh -c "\"$0\" ${page} | diff \"$1\" -"
            $<TARGET_FILE:reference> ${PROJECT_SOURCE_DIR}/docs/${page}.md)
endforeach()
