# rpc/ is in the same unit, so that protobuf's headers are read once and one archive is installed.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(lapse_client STATIC ${sources})
add_library(Lapse::client ALIAS lapse_client)
target_include_directories(lapse_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(lapse_client PUBLIC cxx_std_20)
target_link_libraries(lapse_client
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE lapse_common lapse_services)
