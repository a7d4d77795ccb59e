add_library(lapse_cli_text STATIC chart.cc format.cc)
target_link_libraries(lapse_cli_text PUBLIC lapse_client lapse_common)

find_package(CLI11 CONFIG REQUIRED)
add_executable(lapse
  arguments.cc cluster.cc command.cc expiry_lab.cc main.cc replica.cc stale_read_lab.cc status.cc)
target_link_libraries(lapse PRIVATE lapse_cli_text lapse_lab CLI11::CLI11)
