file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lapse_common STATIC ${sources})
target_compile_definitions(lapse_common PUBLIC LAPSE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lapse_common PUBLIC
  absl::base absl::int128 absl::status absl::statusor absl::strings absl::str_format absl::time
  Threads::Threads)
if(LAPSE_SANITIZE AND NOT LAPSE_SANITIZE MATCHES "fuzzer")
  target_compile_options(lapse_common PRIVATE -O1)
endif()
