find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

if(LAPSE_SANITIZE)
  add_compile_definitions(LAPSE_SANITIZED)
endif()

# Adds the test program `name`. Its tests get `name` as their CTest label.
function(lapse_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${name} TIMEOUT 300)
endfunction()

add_subdirectory(support)
add_subdirectory(storage)
add_subdirectory(replication)
add_subdirectory(node)
add_subdirectory(client)
add_subdirectory(cluster)
add_subdirectory(bench/cpp)
add_subdirectory(fuzz)
add_subdirectory(reference)
add_subdirectory(tidy)
