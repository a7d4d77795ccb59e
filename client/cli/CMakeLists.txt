find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

add_library(lapse_cli_text STATIC band_picture.cc chart.cc color.cc format.cc progress_bar.cc)
target_link_libraries(lapse_cli_text PUBLIC lapse_lab)

add_library(lapse_cli_bench OBJECT
  bench/bench.cc bench/dialect.cc bench/grpc_transport.cc bench/latencies.cc bench/report.cc
  bench/requests.cc bench/resolve.cc bench/run.cc bench/tally.cc bench/text_transport.cc)
target_link_libraries(lapse_cli_bench PRIVATE lapse_lab lapse_messages absl::random_distributions)

# Help and completion need no node: they read the page that is made from its table of commands.
set(page ${PROJECT_SOURCE_DIR}/docs/commands.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
file(CONFIGURE OUTPUT commands_page.inc CONTENT [[R"page(@text@)page"]] @ONLY)

# These run once, and optimising CLI11's templates is most of the time that they take to build.
add_library(lapse_cli_grammar OBJECT arguments.cc grammar.cc import/grammar.cc)
target_compile_options(lapse_cli_grammar PRIVATE -O0)
target_link_libraries(lapse_cli_grammar PRIVATE lapse_lab CLI11::CLI11)

add_executable(lapse
  access.cc cluster.cc command.cc command_help.cc completion.cc conversation.cc elections.cc
  errors.cc expiry_lab.cc history.cc hit_ratio_lab.cc json.cc line_editor.cc lru_lab.cc main.cc
  member.cc
  member_state.cc monitor.cc promote.cc prompt.cc redis_command.cc redis_endpoint.cc replica.cc
  routes.cc script.cc socket.cc stale_read_lab.cc status.cc top.cc verify.cc watch.cc
  import/import.cc import/redis_connection.cc import/report.cc import/source.cc import/target.cc)
target_include_directories(lapse PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lapse PRIVATE
  lapse_cli_bench lapse_cli_grammar lapse_cli_text nlohmann_json::nlohmann_json OpenSSL::Crypto
  OpenSSL::SSL PkgConfig::hiredis PkgConfig::libedit)
