find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

lapse_folder(cluster USES lapse_client lapse_common)
lapse_folder(terminal USES lapse_client_cli_cluster lapse_client_lab HIDES nlohmann_json::nlohmann_json)
lapse_folder(redis USES lapse_client lapse_common OpenSSL::SSL HIDES PkgConfig::hiredis)
lapse_folder(options USES lapse_client_cli_redis lapse_client_lab HIDES lapse_client_cli_cluster)
set(base lapse_client_cli_options lapse_client_cli_terminal)
lapse_folder(commands USES ${base})
lapse_folder(shell USES ${base} PkgConfig::libedit)
lapse_folder(import USES ${base} PkgConfig::hiredis)
lapse_folder(bench USES ${base} HIDES lapse_messages absl::random_distributions)
set(actions lapse_client_cli_bench lapse_client_cli_commands lapse_client_cli_import
            lapse_client_cli_shell)
lapse_folder(grammar USES ${actions} HIDES CLI11::CLI11)
# It runs once, and optimising CLI11's templates is most of the time that it takes to build.
target_compile_options(lapse_client_cli_grammar PRIVATE -O0)

# Help and completion need no node, so they are compiled from its table of commands.
add_custom_command(OUTPUT command_help.inc DEPENDS print_command_help
  COMMAND print_command_help > command_help.new
  COMMAND ${CMAKE_COMMAND} -E copy_if_different command_help.new command_help.inc)
target_sources(lapse_client_cli_shell PRIVATE command_help.inc)
target_include_directories(lapse_client_cli_shell PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(lapse main.cc)
target_link_libraries(lapse PRIVATE lapse_client_cli_grammar)
# The linker keeps the first copy of a template, which must not be the grammar's slow one.
foreach(action IN LISTS actions)
  target_sources(lapse PRIVATE $<TARGET_OBJECTS:${action}>)
endforeach()
