# What `cmake --install` installs, as the components sdk, server and cli.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

foreach(target IN LISTS sdk_targets)
  string(REGEX REPLACE "^lapse_" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS ${sdk_targets} EXPORT LapseTargets COMPONENT sdk
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# The protos go beside the headers, where protoc finds its own.
install(DIRECTORY client/cpp/include/lapse proto/lapse TYPE INCLUDE COMPONENT sdk)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Lapse)
configure_file(cmake/LapseConfig.cmake.in cmake/LapseConfig.cmake @ONLY)
write_basic_package_version_file(cmake/LapseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT LapseTargets NAMESPACE Lapse:: DESTINATION ${package_dir} COMPONENT sdk)
install(FILES ${PROJECT_BINARY_DIR}/cmake/LapseConfig.cmake
              ${PROJECT_BINARY_DIR}/cmake/LapseConfigVersion.cmake
  DESTINATION ${package_dir} COMPONENT sdk)

if(LAPSE_BUILD_PROGRAMS)
  install(TARGETS lapsed COMPONENT server)
  install(FILES deploy/lapse.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/lapse COMPONENT server)

  install(TARGETS lapse COMPONENT cli)
  install(SCRIPT cmake/completions.cmake
    CODE "lapse_install_completions([[$<TARGET_FILE:lapse>]] [[${CMAKE_INSTALL_DATADIR}]])"
    COMPONENT cli)
endif()
