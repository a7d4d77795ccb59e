# The Debian packages, which `cpack --preset deb` makes.

# These fit only a package, so a plain `cmake --install` leaves them out.
set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/lapse.conf DESTINATION /etc/lapse ${service})
install(FILES deploy/debian/lapse.service DESTINATION lib/systemd/system ${service})
install(FILES deploy/debian/lapse.sysusers DESTINATION lib/sysusers.d RENAME lapse.conf ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Lapse maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "replicated cache that speaks gRPC and Redis's protocol")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_modes.cmake)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_COMPONENT_SERVER_GROUP node)
set(CPACK_COMPONENT_SERVICE_GROUP node)
set(CPACK_DEBIAN_NODE_PACKAGE_NAME lapse)
set(CPACK_DEBIAN_NODE_DESCRIPTION "The server lapsed, run as a systemd service.")
string(JOIN ", " CPACK_DEBIAN_NODE_PACKAGE_DEPENDS
  init-system-helpers "lapse-cli (= ${PROJECT_VERSION})"
  "systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)

set(CPACK_DEBIAN_CLI_PACKAGE_NAME lapse-cli)
set(CPACK_DEBIAN_CLI_DESCRIPTION "The command lapse, with completions for bash, fish and zsh.")

set(CPACK_DEBIAN_SDK_PACKAGE_NAME liblapse-dev)
set(CPACK_DEBIAN_SDK_DESCRIPTION "The C++ SDK for find_package(Lapse), and the .proto files.")
set(CPACK_DEBIAN_SDK_PACKAGE_SECTION libdevel)
# The bounds admit any Debian revision of one version. gRPC's CMake files insist on its plugins.
string(JOIN ", " CPACK_DEBIAN_SDK_PACKAGE_DEPENDS
  libabsl-dev libgrpc++-dev protobuf-compiler-grpc
  "libprotobuf-dev (>= ${Protobuf_VERSION})" "libprotobuf-dev (<< ${Protobuf_VERSION}.0)")

set(CPACK_COMPONENTS_ALL cli sdk server service)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
