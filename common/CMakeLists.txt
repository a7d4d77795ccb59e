add_library(lapse_common STATIC brief_mutex.cc byte_buffer.cc check.cc clock.cc text.cc topology.cc words.cc)
target_compile_definitions(lapse_common PUBLIC LAPSE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lapse_common PUBLIC
  absl::int128 absl::status absl::statusor absl::strings absl::str_format absl::time
  Threads::Threads)
