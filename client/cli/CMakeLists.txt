add_library(lapse_cli_text STATIC band_picture.cc chart.cc color.cc format.cc progress_bar.cc)
target_link_libraries(lapse_cli_text PUBLIC lapse_lab)

# Help and completion need no node: they read the page that is made from its table of commands.
set(page ${PROJECT_SOURCE_DIR}/docs/commands.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
file(CONFIGURE OUTPUT commands_page.inc CONTENT [[R"page(@text@)page"]] @ONLY)

find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
add_executable(lapse
  access.cc arguments.cc cluster.cc command.cc command_help.cc completion.cc conversation.cc
  elections.cc
  errors.cc expiry_lab.cc grammar.cc history.cc hit_ratio_lab.cc json.cc line_editor.cc lru_lab.cc
  main.cc member_state.cc monitor.cc promote.cc prompt.cc replica.cc script.cc stale_read_lab.cc
  status.cc top.cc verify.cc watch.cc)
target_include_directories(lapse PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lapse PRIVATE
  lapse_cli_text CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::libedit)

find_package(OpenSSL REQUIRED COMPONENTS SSL)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
target_sources(lapse PRIVATE
  import/endpoint.cc import/grammar.cc import/import.cc import/redis_connection.cc import/report.cc
  import/source.cc import/target.cc)
target_link_libraries(lapse PRIVATE OpenSSL::SSL PkgConfig::hiredis)

# These run once, and optimising CLI11's templates is most of the time that they take to build.
set_source_files_properties(arguments.cc grammar.cc import/grammar.cc
  PROPERTIES COMPILE_OPTIONS -O0)
