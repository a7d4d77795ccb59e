# Only the tests' packages have clang's headers, and only the release build is linted.
find_path(CLANG_INCLUDE_DIR clang/Frontend/FrontendPluginRegistry.h PATHS /usr/lib/llvm-19/include
  NO_DEFAULT_PATH)
if(CLANG_INCLUDE_DIR AND NOT LAPSE_SANITIZE)
  add_library(tidy_scope MODULE scope.cc)
  target_include_directories(tidy_scope SYSTEM PRIVATE ${CLANG_INCLUDE_DIR})
  target_compile_options(tidy_scope PRIVATE -O0)
endif()
