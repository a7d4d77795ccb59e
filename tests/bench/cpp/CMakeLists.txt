# A sanitized build measures nothing.
if(NOT LAPSE_SANITIZE)
  add_executable(sdk_load sdk_load.cc)
  target_link_libraries(sdk_load PRIVATE Lapse::client lapse_common)

  add_executable(floor_server floor_server.cc)
  target_compile_options(floor_server PRIVATE -O3)  # So that it scans its input with vectors.

  find_package(nlohmann_json CONFIG REQUIRED)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  add_executable(thread_scaling lock_sampler.cc thread_scaling.cc)
  target_link_libraries(thread_scaling PRIVATE
    lapse_node_resp nlohmann_json::nlohmann_json PkgConfig::jemalloc)
  # For lock_sampler.cc.
  target_compile_options(thread_scaling PRIVATE -fno-access-control)
endif()
