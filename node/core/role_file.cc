#include "node/core/role_file.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/check.h"
#include "common/text.h"
#include "node/config/option_table.h"
#include "replication/format/whole_file.h"

namespace lapse {
namespace {

constexpr const char* kRoleHeading = "lapse role 1";
constexpr const char* kSoleRoleName = "role.lapse";
constexpr uint64_t kMaxRoleBytes = 4096;

// Its first address and its gRPC port, in a form that suits a file's name.
std::string NodeLabel(const Options& options) {
  std::string host = options.bind.empty() ? "" : options.bind.front();
  std::ranges::replace_if(
      host, [](char letter) { return !absl::ascii_isalnum(letter) && letter != '.'; }, '_');
  return absl::StrCat(host, "-", options.grpc_port);
}

std::string SharedRoleName(const std::string& node) { return "role-" + node + ".lapse"; }

// As the arguments of REPLICAOF.
std::string FormatRole(const RoleFile::Role& role) {
  if (!role) return "no one";
  Options options;
  options.primary = role;
  return FindOption("replicaof")->value.format(options);
}

bool ParseRole(absl::string_view line, const char* label, RoleFile::Role& role) {
  Options options;
  if (!absl::ConsumePrefix(&line, label) || line.empty() ||
      !FindOption("replicaof")->value.parse(ToStd(line), options).ok()) {
    return false;
  }
  role = options.primary;
  return true;
}

}  // namespace

RoleFile::RoleFile(Disk& disk, const Options& options)
    : disk_(disk),
      uses_etcd_(options.uses_etcd()),
      durable_(options.append_only),
      setting_is_flag_(options.primary_is_flag),
      node_(NodeLabel(options)),
      name_(durable_ ? kSoleRoleName : SharedRoleName(node_)),
      setting_(options.primary),
      role_(options.primary) {}

absl::StatusOr<RoleFile::Role> RoleFile::Load() {
  const MutexLock lock(mutex_);
  LAPSE_RETURN_IF_ERROR(AdoptOtherName());
  const absl::StatusOr<Contents> kept = Read(name_);
  if (absl::IsNotFound(kept.status())) return role_;
  if (!uses_etcd_) LAPSE_RETURN_IF_ERROR(kept.status());
  const std::string path = Printable(disk_.path() + "/" + name_);
  if (uses_etcd_ || kept->setting != setting_) {
    spdlog::warn("Dropping the role in {}, since {}", path,
                 uses_etcd_ ? "etcd now chooses it" : "the replicaof setting has changed");
    LAPSE_RETURN_IF_ERROR(Remove());
    return role_;
  }
  spdlog::info("Keeping the role of REPLICAOF {}, from {}, over the setting replicaof {}",
               FormatRole(kept->role), path, FormatRole(setting_));
  return role_ = kept->role;
}

// The name goes by `appendonly`, and a change of that must not change the role.
absl::Status RoleFile::AdoptOtherName() {
  const std::string other = durable_ ? SharedRoleName(node_) : kSoleRoleName;
  const absl::StatusOr<Contents> kept = Read(other);
  if (!kept.ok() || kept->node != node_) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(disk_.Rename(other, name_));
  return disk_.Sync();
}

absl::StatusOr<RoleFile::Contents> RoleFile::Read(const std::string& name) const {
  LAPSE_ASSIGN_OR_RETURN(const auto file, disk_.Open(name, Disk::Mode::kRead));
  LAPSE_ASSIGN_OR_RETURN(const uint64_t bytes, file->Size());
  std::string text(std::min(bytes, kMaxRoleBytes), '\0');
  LAPSE_RETURN_IF_ERROR(file->ReadAt(0, text));
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  Contents contents;
  if (lines.size() != 5 || !lines[4].empty() || lines[0] != kRoleHeading ||
      !absl::ConsumePrefix(&lines[1], "node ") ||
      !ParseRole(lines[2], "setting ", contents.setting) ||
      !ParseRole(lines[3], "replicaof ", contents.role)) {
    return absl::DataLossError(absl::StrCat(
        file->path(), " is damaged. It kept the role that REPLICAOF gave this node: make the ",
        "replicaof setting name the role that the node should have, and remove the file"));
  }
  contents.node = std::string(lines[1]);
  return contents;
}

absl::Status RoleFile::Change(const Role& role, absl::FunctionRef<absl::Status()> change) {
  if (uses_etcd_) return change();
  const MutexLock lock(mutex_);
  // Even the same role is synced, since the run that stored it may have been killed before that.
  const bool stored = role == role_ && !in_doubt_;
  absl::Status status = stored ? disk_.Sync() : Store(role);
  status = status.ok() ? change() : WithContext(status, "cannot keep the role for a restart");
  if (status.ok()) {
    role_ = role;
  } else if (!stored && !Store(role_).ok()) {
    spdlog::warn("Until the disk takes writes again, a restart may carry out REPLICAOF {}",
                 FormatRole(role));
  }
  return status;
}

absl::Status RoleFile::RewriteConfig(absl::FunctionRef<absl::Status()> rewrite) {
  const MutexLock lock(mutex_);
  LAPSE_RETURN_IF_ERROR(rewrite());
  if (setting_is_flag_ || setting_ == role_) return absl::OkStatus();
  setting_ = role_;
  // If the file stays, a start finds that the setting has changed, and so has the same role.
  Store(role_).IgnoreError();
  return absl::OkStatus();
}

// Clang cannot follow a lock that is only tried.
void RoleFile::Retry() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (!in_doubt_) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) Store(role_).IgnoreError();
}

absl::Status RoleFile::Store(const Role& role) {
  absl::Status status = role == setting_ ? Remove() : Write(role);
  in_doubt_ = !status.ok();
  return status;
}

absl::Status RoleFile::Write(const Role& role) {
  return WriteWholeFile(disk_, name_,
                        absl::StrCat(kRoleHeading, "\nnode ", node_, "\nsetting ",
                                     FormatRole(setting_), "\nreplicaof ", FormatRole(role), "\n"));
}

absl::Status RoleFile::Remove() {
  if (!absl::IsNotFound(disk_.Open(name_, Disk::Mode::kRead).status())) {
    LAPSE_RETURN_IF_ERROR(disk_.Remove(name_));
  }
  return disk_.Sync();
}

}  // namespace lapse
