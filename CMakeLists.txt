cmake_minimum_required(VERSION 3.25)
project(Lapse VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(LAPSE_BUILD_TESTS "Build the tests" ON)
set(LAPSE_SANITIZE "" CACHE STRING "What to pass to -fsanitize, if anything")

if(LAPSE_SANITIZE)
  add_compile_options(-fsanitize=${LAPSE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LAPSE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
# Debian ships no config file for Protobuf, and gRPC's looks for the targets.
find_package(Protobuf MODULE REQUIRED)
find_package(gRPC CONFIG REQUIRED)

# Generated code comes first, so that it is spared the project's warnings.
add_subdirectory(proto)

add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(common)
add_subdirectory(storage)
add_subdirectory(replication)
add_subdirectory(node)
if(LAPSE_SANITIZE)
  # With a sanitizer, optimizing the rest would take longer than it saves.
  add_compile_options(-O0)
endif()
add_subdirectory(client)

if(LAPSE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
