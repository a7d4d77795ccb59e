cmake_minimum_required(VERSION 3.25)
project(Lapse VERSION 0.1.0 LANGUAGES CXX)

# A project that adds this one gets the SDK alone, built with that project's own flags.
include(CMakeDependentOption)
option(LAPSE_BUILD_PROGRAMS "Build lapsed and lapse as well as the SDK" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(LAPSE_BUILD_TESTS "Build the tests" ON
  "LAPSE_BUILD_PROGRAMS;PROJECT_IS_TOP_LEVEL" OFF)
option(LAPSE_INSTALL "Have `cmake --install` install Lapse" ${PROJECT_IS_TOP_LEVEL})
set(LAPSE_SANITIZE "" CACHE STRING "What to pass to -fsanitize, if anything")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

# Library headers are most of the work in a source, so a target's sources compile as one unit.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# A unit names its sources by absolute path, which would otherwise end up in the programs.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

if(LAPSE_SANITIZE)
  add_compile_options(-fsanitize=${LAPSE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LAPSE_SANITIZE})
endif()

# The SDK's dependencies, which cmake/LapseConfig.cmake.in repeats.
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Debian ships no config file for Protobuf, and gRPC's looks for the targets.
find_package(Protobuf MODULE REQUIRED)
find_package(gRPC CONFIG REQUIRED)

# Generated code comes first, so that it is spared the project's warnings.
add_subdirectory(proto)

if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
endif()
# g++ takes the sources of a unit for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Ahead of an enclosing project's, which may have a common/ or a client/ too.
include_directories(BEFORE ${PROJECT_SOURCE_DIR})

include(cmake/folder.cmake)
add_subdirectory(common)
if(LAPSE_BUILD_PROGRAMS)
  find_package(PkgConfig REQUIRED)
  find_package(spdlog CONFIG REQUIRED)
  add_subdirectory(storage)
  add_subdirectory(replication)
  add_subdirectory(node)
endif()
add_subdirectory(client)

# The SDK may go into a shared library. lapsed links some of it, and must lose no inlining by that.
set(sdk_targets lapse_client lapse_common lapse_messages lapse_services)
foreach(target IN LISTS sdk_targets ITEMS lapse_client_cpp_rpc)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

if(LAPSE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(LAPSE_INSTALL)
  include(cmake/install.cmake)
endif()
if(LAPSE_INSTALL AND LAPSE_BUILD_PROGRAMS AND PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
endif()
