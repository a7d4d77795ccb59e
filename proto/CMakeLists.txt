# Adds the library `target`, generated from FILES under ROOT: their messages,
# or with GRPC their services. The two are apart so that the lower layers link
# no gRPC.
function(lapse_proto_library target)
  cmake_parse_arguments(arg "GRPC" "ROOT" "FILES" ${ARGN})
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(flags --cpp_out=${out})
  endif()
  add_library(${target} STATIC)
  # protoc repeats file-local names in the sources of messages.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${arg_GRPC})
  foreach(name IN LISTS arg_FILES)
    add_custom_command(
      OUTPUT ${out}/${name}.${suffix}.cc ${out}/${name}.${suffix}.h
      COMMAND protobuf::protoc -I${arg_ROOT} ${flags} ${arg_ROOT}/${name}.proto
      DEPENDS ${arg_ROOT}/${name}.proto)
    target_sources(${target} PRIVATE ${out}/${name}.${suffix}.cc)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

set(services lapse/v1/admin lapse/v1/cache lapse/v1/watch)
set(messages_only lapse/v1/common)
if(LAPSE_BUILD_PROGRAMS)
  list(APPEND services lapse/v1/replication)
  list(APPEND messages_only lapse/v1/election lapse/v1/log)
endif()

lapse_proto_library(lapse_messages ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  FILES ${services} ${messages_only})
lapse_proto_library(lapse_services GRPC ROOT ${CMAKE_CURRENT_SOURCE_DIR} FILES ${services})
target_link_libraries(lapse_services PUBLIC lapse_messages gRPC::grpc++)

if(LAPSE_BUILD_PROGRAMS)
  lapse_proto_library(lapse_etcd_messages ROOT ${CMAKE_CURRENT_SOURCE_DIR} FILES etcd/etcd)
  lapse_proto_library(lapse_etcd_services GRPC ROOT ${CMAKE_CURRENT_SOURCE_DIR} FILES etcd/etcd)
  target_link_libraries(lapse_etcd_services PUBLIC lapse_etcd_messages gRPC::grpc++)

  find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto
    PATHS ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/grpc-proto REQUIRED)
  lapse_proto_library(lapse_health_messages ROOT ${GRPC_PROTO_DIR} FILES grpc/health/v1/health)
  lapse_proto_library(lapse_health_service GRPC ROOT ${GRPC_PROTO_DIR} FILES grpc/health/v1/health)
  target_link_libraries(lapse_health_service PUBLIC lapse_health_messages gRPC::grpc++)
endif()
