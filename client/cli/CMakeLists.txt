add_library(lapse_cli_text STATIC band_picture.cc chart.cc format.cc progress_bar.cc)
target_link_libraries(lapse_cli_text PUBLIC lapse_lab)

find_package(CLI11 CONFIG REQUIRED)
add_executable(lapse
  arguments.cc cluster.cc command.cc expiry_lab.cc hit_ratio_lab.cc lru_lab.cc main.cc promote.cc
  replica.cc stale_read_lab.cc status.cc verify.cc)
target_link_libraries(lapse PRIVATE lapse_cli_text CLI11::CLI11)
