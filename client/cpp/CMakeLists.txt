add_library(lapse_client STATIC
  address.cc admin.cc async_client.cc batch.cc call.cc client.cc collections.cc connection.cc
  discovery.cc errors.cc exchange.cc get_or_load.cc lane.cc messages.cc pipeline.cc router.cc
  scan.cc session_token.cc stream.cc token.cc url.cc watch.cc)
add_library(Lapse::client ALIAS lapse_client)
target_include_directories(lapse_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(lapse_client PUBLIC cxx_std_20)
target_link_libraries(lapse_client
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE lapse_common lapse_services)
