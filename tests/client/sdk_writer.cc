// Sets each key that it reads from its input, with one client, and prints how that went.

#include <iostream>
#include <string>

#include "lapse/client.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: sdk_writer URL\n";
    return 2;
  }
  const auto client = lapse::sdk::Client::Connect(argv[1]);
  if (!client.ok()) {
    std::cerr << client.status() << '\n';
    return 1;
  }
  for (std::string key; std::getline(std::cin, key);) {
    const absl::Status status = client->Set(key, "value").status();
    const std::string failure = lapse::sdk::OutcomeUnknown(status) ? "unknown" : status.ToString();
    std::cout << (status.ok() ? "written" : failure) << '\n' << std::flush;
  }
}
