# A sanitized build measures nothing.
if(NOT LAPSE_SANITIZE)
  add_executable(sdk_load sdk_load.cc)
  target_link_libraries(sdk_load PRIVATE Lapse::client lapse_common)

  add_executable(floor_server floor_server.cc)
endif()
