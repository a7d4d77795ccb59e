# Its objects go into lapse_client, so that one archive is installed.
file(GLOB sources CONFIGURE_DEPENDS rpc/*.cc)
add_library(lapse_client_cpp_rpc OBJECT ${sources})
target_include_directories(lapse_client_cpp_rpc PRIVATE include)
target_compile_features(lapse_client_cpp_rpc PRIVATE cxx_std_20)
target_link_libraries(lapse_client_cpp_rpc PRIVATE lapse_common lapse_services)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lapse_client STATIC ${sources} $<TARGET_OBJECTS:lapse_client_cpp_rpc>)
add_library(Lapse::client ALIAS lapse_client)
target_include_directories(lapse_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(lapse_client PUBLIC cxx_std_20)
target_link_libraries(lapse_client
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE lapse_common lapse_services)
