#include "node/failover/membership.h"

#include <google/protobuf/util/message_differencer.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/address.h"
#include "common/check.h"

namespace lapse {
namespace {

// The end of each lease goes unused, since etcd's clock may run faster than the node's.
constexpr int kUnusedShare = 10;
// A renewal is not repeated within this share of the lease.
constexpr int kFreshShare = 12;
// etcd looks for lapsed leases twice a second, and extends them all when it changes its leader.
constexpr absl::Duration kLapseDelay = absl::Seconds(2);

}  // namespace

absl::Status Membership::Refresh() {
  outdated_ = false;
  // An election reads many times in a row, and a renewal can be slow, as through a proxy.
  if (self() != nullptr && clock_.Monotonic() < renewed_at_ + ttl_ / kFreshShare) {
    return Read().status();
  }
  absl::Duration sent_at;
  Etcd::Renewal renewal;
  for (bool granted = false; !granted && renewal.ttl <= absl::ZeroDuration();) {
    granted = lease_ == 0;
    if (granted) {
      LAPSE_ASSIGN_OR_RETURN(lease_, etcd_.GrantLease(ttl_));
    }
    // etcd counts from some later moment, when the renewal reaches it.
    sent_at = clock_.Monotonic();
    LAPSE_ASSIGN_OR_RETURN(renewal, etcd_.RenewLease(lease_));
    if (renewal.ttl > absl::ZeroDuration()) break;
    lease_ = 0;
    valid_until_ = -absl::InfiniteDuration();
  }
  if (lease_ == 0) return absl::UnavailableError("a new lease in etcd lapsed before its first use");
  const absl::Duration answered_at = clock_.Monotonic();
  LAPSE_ASSIGN_OR_RETURN(const uint64_t term, Read());
  // A leader of etcd that does not yet know it is deposed renews leases, though not reads.
  if (renewal.term == term) {
    valid_until_ = sent_at + renewal.ttl - renewal.ttl / kUnusedShare;
    renewed_at_ = answered_at;
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Membership::Read() {
  LAPSE_ASSIGN_OR_RETURN(const Etcd::Contents contents, etcd_.Read());
  LAPSE_ASSIGN_OR_RETURN(roster_, Roster::Parse(contents, roster_));
  return contents.term;
}

absl::Status Membership::Register(const v1::Registration& registration) {
  if (const Roster::Member* registered = self()) {
    if (google::protobuf::util::MessageDifferencer::Equals(registered->registration,
                                                           registration)) {
      return absl::OkStatus();
    }
  } else if (const Roster::Member* rival = roster_.At(registration.member().address())) {
    return CheckRival(*rival, rival->address());
  } else {
    const std::string own = JoinHostPort(registration.peer_host(), registration.peer_grpc_port());
    for (const Roster::Member& member : roster_.members) {
      if (member.peer_address() == own) return CheckRival(member, own);
    }
  }
  return Commit(roster_.Register(registration, lease_));
}

absl::Status Membership::CheckRival(const Roster::Member& rival, const std::string& address) {
  const absl::Duration now = clock_.Monotonic();
  if (!rival_ || rival_->lease != rival.lease) rival_ = {rival.lease, now};
  if (now < rival_->seen_at + ttl_ + kLapseDelay) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("another node of this cluster announces the same address, ", address,
                   ": give each its own, with bind, replica-announce-ip or peer-host"));
}

absl::Status Membership::Commit(const Etcd::Change& change) {
  outdated_ = true;
  return etcd_.Commit(change);
}

absl::Status Membership::Leave() {
  valid_until_ = -absl::InfiniteDuration();
  return lease_ == 0 ? absl::OkStatus() : etcd_.RevokeLease(std::exchange(lease_, 0));
}

}  // namespace lapse
