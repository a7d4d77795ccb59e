#include "node/core/roles.h"

#include <spdlog/spdlog.h>

#include "common/check.h"
#include "common/text.h"

namespace lapse {

Roles::Roles(LiveConfig& config, WriteAdmission& admission, Journal& journal, Applier& applier,
             Links& links, PrimaryClock& primary_clock, Random epoch_ids)
    : config_(config),
      admission_(admission),
      journal_(journal),
      applier_(applier),
      links_(links),
      primary_clock_(primary_clock),
      uses_etcd_(config.options().uses_etcd()),
      epoch_ids_(epoch_ids),
      file_(journal.disk(), config.options()),
      changes_(journal.log().signals()) {
  if (!uses_etcd_) return;
  SetPrimary(PrimaryAddress());
  journal.lease().End();
}

absl::Status Roles::Open() {
  LAPSE_RETURN_IF_ERROR(journal_.Open());
  LAPSE_ASSIGN_OR_RETURN(const RoleFile::Role role, file_.Load());
  if (!uses_etcd_) SetPrimary(role);
  return absl::OkStatus();
}

absl::Status Roles::Load(const std::stop_token& stop) {
  using enum KeyDropper::Bound;
  if (absl::Status loaded = journal_.Load(stop, admission_.is_replica() ? kCapacity : kLimit);
      !loaded.ok()) {
    if (!admission_.is_replica() || !journal_.files_too_large()) return loaded;
    spdlog::error("Waiting for a primary with less data, since {}", MessageOf(loaded));
    applier_.shortage().NoteFilesTooLarge(loaded);
  }
  if (uses_etcd_) journal_.BeginCopy(epoch_ids_.Next());
  if (admission_.is_replica()) {
    applier_.Start();
  } else {
    LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_ids_.Next()));
    LAPSE_RETURN_IF_ERROR(journal_.LogDroppedKeys());
  }
  // Applies maxmemory anew, since more may have been loaded than it allows.
  config_.Update([](Options&) {});
  admission_.Start();
  return absl::OkStatus();
}

absl::Status Roles::Change(const std::optional<PrimaryAddress>& primary) {
  const auto change = [&] { return primary ? Follow(*primary) : Promote(std::nullopt); };
  return EndChange(file_.Change(primary, change));
}

absl::Status Roles::Lead(uint64_t epoch_number) {
  // A primary of an earlier epoch begins this one as a replica would.
  absl::Status status = admission_.is_replica() ? absl::OkStatus() : Follow({});
  return EndChange(status.ok() ? Promote(epoch_number) : status);
}

absl::Status Roles::StandBy() {
  absl::Status status = Follow({});
  if (status.ok()) status = DropUnfinishedSync();
  // Its position is not to count records that the disk has yet to take.
  return EndChange(status.ok() ? journal_.log().Flush() : status);
}

absl::Status Roles::EndChange(absl::Status status) {
  if (!status.ok()) spdlog::warn("Cannot change the role: {}", MessageOf(status));
  journal_.log().signals().SignalAll();
  return status;
}

absl::Status Roles::DropUnfinishedSync() {
  // Loading again would drop keys again.
  if (!applier_.loading() || (journal_.lacks_keys() && !journal_.in_full_sync())) {
    return absl::OkStatus();
  }
  spdlog::warn("Dropping the unfinished full sync, and going back to {}",
               journal_.durable() ? "the files" : "no data, since appendonly is no");
  applier_.BeginReload();
  LAPSE_RETURN_IF_ERROR(journal_.AbandonFullSync({}));
  applier_.Start();
  return absl::OkStatus();
}

absl::Status Roles::Promote(std::optional<uint64_t> epoch_number) {
  if (!admission_.is_replica()) return absl::OkStatus();
  LAPSE_RETURN_IF_ERROR(DropUnfinishedSync());
  LAPSE_RETURN_IF_ERROR(journal_.log().Flush());
  LAPSE_RETURN_IF_ERROR(applier_.Drain());
  journal_.in_sync().Reset();
  journal_.lineage().SetChain({});
  LAPSE_RETURN_IF_ERROR(journal_.BeginEpoch(epoch_ids_.Next(), epoch_number));
  if (applier_.loading()) {
    LAPSE_RETURN_IF_ERROR(journal_.LogDroppedKeys());
    applier_.Start();
  }
  applier_.Stop();
  primary_clock_.Forget();
  links_.ResetUpstream();
  if (uses_etcd_) links_.OnUpstreamDown("this node holds no lease in etcd");

  SetPrimary(std::nullopt);
  spdlog::info("Now a primary, from sequence {}", applier_.applied_sequence());
  return absl::OkStatus();
}

absl::Status Roles::Follow(const PrimaryAddress& primary) {
  if (!admission_.is_replica()) {
    admission_.HoldWrites(true);
    absl::Status ready = journal_.KeepBacklog();
    if (ready.ok()) ready = journal_.log().Sync();
    if (!ready.ok()) {
      admission_.HoldWrites(false);
      return ready;
    }
    applier_.Start();
  }
  applier_.faults().ForgetEchoes();
  journal_.lineage().SetChain({});
  journal_.log().files().WakeReaders();
  links_.ResetUpstream();
  if (primary.host.empty()) links_.OnUpstreamDown("etcd names no primary");
  may_be_wiped_ = !uses_etcd_;

  SetPrimary(primary);
  admission_.ReleaseWrites();
  spdlog::info("Now a replica of {}", primary.host.empty() ? "no node" : primary.ToString());
  return absl::OkStatus();
}

// This too applies maxmemory anew, which a replica may have outgrown.
void Roles::SetPrimary(const std::optional<PrimaryAddress>& primary) {
  config_.Update([&](Options& options) { options.primary = primary; });
}

std::optional<PrimaryAddress> Roles::ShownPrimary() const {
  const std::optional<PrimaryAddress> primary = config_.options().primary;
  return primary || journal_.lease().held() ? primary : PrimaryAddress();
}

}  // namespace lapse
