// Every subcommand and option. Parsing, help and shell completion are all made from it.
#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/options/access.h"
#include "client/cli/options/arguments.h"

namespace lapse::cli {

// Parsing with `app` then fills in the other two, which must outlive it. An option whose type is
// named FILE completes as a file's name.
void DefineGrammar(CLI::App& app, Arguments& arguments, AccessOptions& access);

template <typename Path>
CLI::Option* AddFile(CLI::App& app, const char* name, Path& path, const char* help) {
  return app.add_option(name, path, help)->type_name("FILE");
}

// The part of it that is `lapse import`.
void AddImport(CLI::App& app, Arguments& arguments, const AccessOptions& access);

}  // namespace lapse::cli
