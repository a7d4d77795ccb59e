// The options of `lapse import`.
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cli/grammar/grammar.h"
#include "client/cli/import/import.h"
#include "client/cli/redis/redis_endpoint.h"
#include "common/check.h"
#include "lapse/url.h"

namespace lapse::cli {
namespace {

constexpr const char* kFooter =
    R"(The source is only read. The node at --url gets the keys, in the databases with the
same numbers, or in the one that --database names. A key that it has is kept, so a
second run copies only what is missing. REDISCLI_AUTH keeps the source's password
out of ps. The exit code is 1 if a key was left behind.

Examples:
  lapse import redis://127.0.0.1:6390
  lapse --url cache.example --database 0 import --replace redis://old.example/3
  lapse import --source-tls-ca ca.crt rediss://importer:@old.example:6380)";

struct SourceOptions {
  std::string url;
  sdk::TlsOptions tls_files;
};

absl::Status BadSourceUrl(absl::string_view reason) {
  return absl::InvalidArgumentError(
      absl::StrCat("bad source URL: ", reason, "; write ", kRedisUrlForm));
}

absl::Status Resolve(const SourceOptions& given, const AccessOptions& access,
                     ImportOptions& options) {
  const SplitUrl url(given.url);
  if (!url.is_redis()) return BadSourceUrl("it does not begin with redis:// or rediss://");
  RedisEndpoint& source = options.source;
  const absl::Status read = ReadEndpoint(url.rest, source, options.source_database);
  if (!read.ok()) return BadSourceUrl(read.message());
  const sdk::TlsOptions& files = given.tls_files;
  if (url.is_redis_over_tls()) {
    LAPSE_ASSIGN_OR_RETURN(source.tls, MakeTlsContext(files, "--source-"));
  } else if (!(files.ca_file + files.cert_file + source.tls_name).empty()) {
    return absl::InvalidArgumentError("the --source-tls options need the scheme rediss://");
  }
  LAPSE_ASSIGN_OR_RETURN(const sdk::Url target, sdk::ParseUrl(access.url));
  options.target_database = access.database.has_value() ? access.database : target.database;
  return absl::OkStatus();
}

}  // namespace

void AddImport(CLI::App& app, Arguments& arguments, const AccessOptions& access) {
  const auto given = std::make_shared<SourceOptions>();
  ImportOptions& options = arguments.import;
  CLI::App& command = *app.add_subcommand("import", "Copy the keys of a running Redis or Valkey");
  command.add_option("source", given->url, kRedisUrlForm)->type_name("URL")->required();
  command.add_flag("--replace", options.replace, "Overwrite the keys that the node has");
  command.add_flag("--shard", options.shard, "Copy the keys of one node of a Redis cluster");

  sdk::TlsOptions& files = given->tls_files;
  AddFile(command, "--source-tls-ca", files.ca_file,
          "The authorities to trust for the source, in PEM");
  CLI::Option* cert =
      AddFile(command, "--source-tls-cert", files.cert_file, "The certificate to show it");
  cert->needs(AddFile(command, "--source-tls-key", files.key_file, "Its private key")->needs(cert));
  command
      .add_option("--source-tls-name", options.source.tls_name,
                  "The name in the source's certificate, if not its host")
      ->type_name("NAME");

  command.footer(kFooter)->callback([given, &arguments, &access] {
    const absl::Status status = Resolve(*given, access, arguments.import);
    if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
    arguments.action = Import;
  });
}

}  // namespace lapse::cli
