#include "node/exec/read_bounds.h"

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "node/core/core.h"
#include "replication/format/history.h"

namespace lapse {
namespace {

enum class TokenState : uint8_t { kMet, kNotYet, kLost };

// How much a node can tell of the primary's history.
enum class Knowledge : uint8_t {
  kNone,      // It has not heard from its present primary, whose history may differ.
  kEpochs,    // It knows where that primary's epochs began.
  kComplete,  // It also holds all that the primary had when the read arrived.
};

Knowledge KnowledgeOf(std::optional<absl::Duration> fresh_as_of, absl::Duration arrived_at) {
  if (!fresh_as_of) return Knowledge::kNone;
  return *fresh_as_of > arrived_at ? Knowledge::kComplete : Knowledge::kEpochs;
}

TokenState JudgeToken(Core& core, const Token& token, Knowledge knowledge) {
  using enum TokenState;
  if (token.empty()) return kMet;
  const Lineage::Fit fit = core.journal().lineage().FitOf(token.As<v1::Position>());
  if (fit == Lineage::Fit::kPastItsEpoch && knowledge != Knowledge::kNone) return kLost;
  if (fit == Lineage::Fit::kOn && token.sequence <= core.applied_sequence()) return kMet;
  return knowledge == Knowledge::kComplete ? kLost : kNotYet;
}

std::optional<absl::Duration> StalenessLimit(const Call& call) {
  if (call.session.bound.max_staleness) return call.session.bound.max_staleness;
  const int64_t default_ms = call.core.live_options().max_staleness_ms;
  return default_ms > 0 ? std::optional(absl::Milliseconds(default_ms)) : std::nullopt;
}

std::optional<absl::Duration> StalenessOf(const Core& core) {
  const std::optional<absl::Duration> fresh_as_of = core.fresh_as_of();
  return fresh_as_of ? std::optional(core.clock().Monotonic() - *fresh_as_of) : std::nullopt;
}

void FailStale(const Call& call, absl::Duration limit) {
  Core& core = call.core;
  const bool link_is_down = core.is_replica() && !core.links().upstream_connected();
  call.counters.Add(Counter::kStaleReadsRefused);
  call.Fail({v1::ERROR_REASON_STALE,
             absl::StrCat("STALE ", DescribeStaleness(core), ", and the limit is ",
                          absl::ToInt64Milliseconds(limit), " ms",
                          link_is_down ? ": its link is down" : ""),
             StalenessOf(core)});
}

}  // namespace

std::string DescribeStaleness(const Core& core) {
  const char* subject = core.is_replica() ? "the replica " : "the primary has no lease, so it ";
  const std::optional<absl::Duration> staleness = StalenessOf(core);
  if (!staleness) return absl::StrCat(subject, "does not know how far behind it is");
  return absl::StrCat(subject, "may be ", absl::ToInt64Milliseconds(*staleness), " ms behind");
}

void FailLost(const Call& call, const Token& token) {
  const auto lost = token.As<v1::Position>();
  call.Fail(
      {.reason = v1::ERROR_REASON_LOST,
       .text = absl::StrCat("LOST position ", FormatToken(lost),
                            " is not in the primary's history: its write was lost in a failover"),
       .position = &lost});
}

bool MeetsReadBound(const Call& call) {
  Core& core = call.core;
  const ReadBound& bound = call.session.bound;
  const bool latest = core.has_latest_writes();
  if (!latest && bound.source == ReadBound::Source::kPrimary) {
    return call.Deny({v1::ERROR_REASON_PRIMARY_DOWN,
                      "MASTERDOWN This node is not the primary, which the read asked for."});
  }
  const std::optional<absl::Duration> limit = latest ? std::nullopt : StalenessLimit(call);
  if (bound.after.empty() && !limit) return true;

  const absl::Duration arrived_at = call.ArrivedAt();
  const std::optional<absl::Duration> fresh_as_of = core.fresh_as_of();
  const TokenState verdict = JudgeToken(
      core, bound.after, latest ? Knowledge::kComplete : KnowledgeOf(fresh_as_of, arrived_at));
  const bool fresh = !limit || fresh_as_of >= arrived_at - *limit;
  if (verdict == TokenState::kMet && fresh) return true;
  if (verdict == TokenState::kLost) {
    FailLost(call, bound.after);
    return false;
  }

  const bool linked = core.links().upstream_connected();
  const absl::Duration patience =
      bound.max_wait.value_or(absl::Milliseconds(core.live_options().read_wait_ms.load()));
  const bool waits = (linked || fresh) && call.Wait(WaitReason::kPosition, patience);
  // A token's records come by themselves, but only an echo makes the replica fresher. A chain
  // needs a few. Each echo wakes this read, so with no limit a delayed replica would never rest.
  constexpr int kMaxUrgentProbes = 4;
  if (!fresh && linked && call.session.parking->urgent_probes++ < kMaxUrgentProbes) {
    core.applier().lag().ProbeUrgently();
  }
  if (waits) return false;
  if (!fresh) {
    FailStale(call, *limit);
    return false;
  }
  call.counters.Add(Counter::kStaleReadsRefused);
  const v1::Position reached = core.Header().position();
  return call.Deny({.reason = v1::ERROR_REASON_BEHIND,
                    .text = absl::StrCat("BEHIND the replica has not reached ",
                                         FormatToken(bound.after.As<v1::Position>()),
                                         ", and is at ", FormatToken(reached)),
                    .position = &reached});
}

}  // namespace lapse
