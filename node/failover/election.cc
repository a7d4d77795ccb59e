#include "node/failover/election.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lapse {
namespace {

using Members = std::vector<const Roster::Member*>;
using Addresses = std::vector<std::string>;

constexpr const char* kOverride = "lapse promote --force overrides this";

uint64_t SequenceOf(const Roster::Member& member) { return member.ballot().received().sequence(); }

// Any record is more than none. After that a later epoch counts before a longer log, whose end
// that epoch has gone on without.
auto HistoryOf(const Roster::Member& member) {
  return std::tuple(SequenceOf(member) > 0, member.ballot().received().epoch_number(),
                    SequenceOf(member));
}

// Whether its log holds all of the other's.
bool Reaches(const Roster::Member& member, const Roster::Member& other) {
  return member.ballot().received().epoch_id() == other.ballot().received().epoch_id() &&
         SequenceOf(member) >= SequenceOf(other);
}

class Count {
 public:
  explicit Count(const Roster& roster) : roster_(roster) {
    for (const Roster::Member& member : roster.members) {
      if (HasBallot(&member)) {
        candidates_.push_back(&member);
      } else {
        (member.registration.loading() ? loading_ : silent_).push_back(member.address());
      }
    }
    for (const v1::EpochMember& member : roster.epoch.members()) {
      if (roster.At(member.address()) != nullptr) continue;
      if (!member.former()) absent_.push_back(member.address());
      if (member.durable()) absent_with_data_.push_back(member.address());
    }
    for (const v1::InSyncNode& listed : roster.epoch.in_sync()) {
      if (const Roster::Member* holder = roster.HolderOf(listed); HasBallot(holder)) {
        in_sync_.push_back(holder);
        has_listed_run_ |= *holder->ballot().copy_ids().rbegin() == listed.copy_id();
      } else if (!HasBallot(roster.At(listed.address()))) {
        missing_.push_back(listed.address());
      }
    }
    // With no list, or none left of those on it, any node may hold the longest log.
    by_list_ = !in_sync_.empty() || !missing_.empty();
    for (Addresses* addresses : {&silent_, &loading_, &absent_}) {
      std::erase_if(*addresses, [this](const std::string& address) {
        return by_list_ && std::ranges::count(missing_, address) == 0;
      });
    }
    std::ranges::stable_sort(candidates_,
                             [this](const Roster::Member* one, const Roster::Member* other) {
                               return RankOf(*one) > RankOf(*other);
                             });
  }

  Verdict Decide(bool waited) const {
    if (!silent_.empty()) return Await(silent_, "to publish a position");
    Members eligible;
    std::vector<std::string> bars;
    for (const Roster::Member* member : candidates_) {
      const std::string bar = BarOf(*member);
      if (member->registration.wish() == v1::WISH_FORCE && IsAble(*member)) {
        return Choose(*member, v1::ELECTION_CAUSE_FORCED, "an operator chose it");
      }
      bar.empty() ? eligible.push_back(member) : bars.push_back(member->address() + " " + bar);
    }
    if (eligible.empty() && !missing_.empty()) {
      return Await(missing_,
                   absl::StrCat("to return, since ",
                                bars.empty() ? "no node is ready" : absl::StrJoin(bars, "; "), ". ",
                                kOverride, ", and may lose acknowledged writes"));
    }
    if (const Addresses forgotten = AbsentEarlierMembers(); !forgotten.empty()) {
      return Await(
          forgotten,
          absl::StrCat(
              "to register, since etcd has forgotten the cluster and they may have later writes. ",
              kOverride, ": stop them first"));
    }
    // A node that was live is about as far as any. Without one, a better one may be starting.
    const auto was_live = [](const Roster::Member* member) { return member->ballot().was_live(); };
    const bool live =
        roster_.epoch.in_sync().empty() ? std::ranges::any_of(eligible, was_live) : has_listed_run_;
    if (!live && !loading_.empty()) return Await(loading_, "to finish loading");
    if (!live && !waited) {
      if (roster_.epoch_number() == 0) return {.reason = "waiting a moment for other nodes"};
      if (!absent_.empty()) return Await(absent_, "to return, for up to election-wait");
    }
    if (eligible.empty()) {
      return {.reason =
                  "no node can be the primary: " +
                  (bars.empty() ? "none is registered"
                                : absl::StrCat(absl::StrJoin(bars, "; "), ". ", kOverride,
                                               " for a node with a priority and a sound log"))};
    }
    const Roster::Member& best = *eligible.front();
    if (!by_list_ && SequenceOf(best) == 0) {
      if (const Addresses holders = DataHolders(live); !holders.empty()) {
        return {
            .reason = absl::StrCat(best.address(), " is empty, and may not win over the data of ",
                                   absl::StrJoin(holders, ", "), ": ", kOverride),
            .awaited = holders};
      }
    }
    return Choose(best, CauseOf(live), WhyNoPrimary(live) + WhyItWon(eligible));
  }

 private:
  static Verdict Await(const Addresses& addresses, const std::string& event) {
    return {.reason = absl::StrCat("waiting for ", absl::StrJoin(addresses, ", "), " ", event),
            .awaited = addresses};
  }

  bool HasBallot(const Roster::Member* member) const {
    return member != nullptr && member->registration.has_ballot() &&
           member->ballot().after_epoch() == roster_.epoch_number();
  }

  Addresses AbsentEarlierMembers() const {
    std::set<std::string> absent;
    for (const Roster::Member* member : candidates_) {
      for (const std::string& address : member->ballot().earlier_members()) {
        if (roster_.At(address) == nullptr) absent.insert(address);
      }
    }
    return {absent.begin(), absent.end()};
  }

  bool HasLostAllInSync() const { return !by_list_ && !roster_.epoch.in_sync().empty(); }

  static bool IsAble(const Roster::Member& member) {
    return member.member().priority() > 0 && member.ballot().trouble().empty();
  }

  // All else being equal the last primary stays, so that clients need not move.
  using Rank = std::tuple<std::tuple<bool, uint64_t, uint64_t>, bool, bool, int64_t, bool>;
  Rank RankOf(const Roster::Member& member) const {
    return {HistoryOf(member), std::ranges::count(in_sync_, &member) > 0,
            !member.registration.disk_full(), -int64_t{member.member().priority()},
            member.address() == roster_.last_winner()};
  }

  bool IsStranger(const Roster::Member& member) const {
    const uint64_t origin = roster_.epoch.origin();
    return origin != 0 && SequenceOf(member) > 0 && member.ballot().origin() != origin;
  }

  // What keeps it from winning, if anything.
  std::string BarOf(const Roster::Member& member) const {
    if (member.member().priority() == 0) return "has replica-priority 0";
    if (IsStranger(member)) {
      return "holds another cluster's data, or that from before a forced election";
    }
    // A node that has all that a listed one has is as good as listed.
    const auto is_reached = [&](const Roster::Member* listed) { return Reaches(member, *listed); };
    if (by_list_ && std::ranges::none_of(in_sync_, is_reached)) {
      return "is not in sync";
    }
    // The longest log may hold the only copy of acknowledged writes, even if its node cannot win.
    for (const Roster::Member* other : HasLostAllInSync() ? candidates_ : Members()) {
      if (!IsStranger(*other) && SequenceOf(*other) > 0 && HistoryOf(*other) > HistoryOf(member) &&
          !IsAble(*other)) {
        return absl::StrCat("has less history than ", other->address(), " (", kOverride, ")");
      }
    }
    return member.ballot().trouble();
  }

  // An empty node that was live shows that the cluster was empty, as far as anyone can tell.
  Addresses DataHolders(bool live) const {
    Addresses holders = live ? Addresses() : absent_with_data_;
    for (const Roster::Member* member : candidates_) {
      const bool has_data = SequenceOf(*member) > 0 && !IsStranger(*member);
      const bool failed_to_load = member->registration.loading() && member->registration.durable();
      if (has_data || (failed_to_load && !live)) holders.push_back(member->address());
    }
    return holders;
  }

  v1::ElectionCause CauseOf(bool live) const {
    if (roster_.epoch_number() == 0) return v1::ELECTION_CAUSE_FIRST;
    if (HasLostAllInSync()) return v1::ELECTION_CAUSE_LONGEST_LOG;
    if (!live) return v1::ELECTION_CAUSE_RESTART;
    return roster_.epoch.resignation().empty() ? v1::ELECTION_CAUSE_LEASE_LAPSED
                                               : v1::ELECTION_CAUSE_RESIGNED;
  }

  std::string WhyNoPrimary(bool live) const {
    if (roster_.epoch_number() == 0) return "etcd knew of no earlier primary";
    if (HasLostAllInSync()) return "every node that was in sync may have lost writes";
    if (!live) {
      return absent_.empty() ? absl::StrCat("every node ", by_list_ ? "in sync " : "", "came back")
                             : "nodes came back without " + absl::StrJoin(absent_, ", ");
    }
    const std::string& resignation = roster_.epoch.resignation();
    return resignation.empty()
               ? absl::StrCat("the lease of ", roster_.last_winner(), " lapsed")
               : absl::StrCat(roster_.last_winner(), " stood down as ", resignation);
  }

  static std::string WhyItWon(const Members& eligible) {
    if (eligible.size() == 1) return ", and this was the only candidate";
    const Roster::Member& best = *eligible[0];
    const Roster::Member& next = *eligible[1];
    if (HistoryOf(best) != HistoryOf(next)) return ", and this node had the most history";
    if (next.registration.disk_full() && !best.registration.disk_full()) {
      return ", and this node had room on its disk";
    }
    return absl::StrCat(", and this node was level with ", next.address(),
                        best.member().priority() < next.member().priority()
                            ? " but first by replica-priority"
                            : "");
  }

  Verdict Choose(const Roster::Member& winner, v1::ElectionCause cause, std::string reason) const {
    uint64_t newest_epoch = roster_.epoch_number();
    for (const Roster::Member* member : candidates_) {
      newest_epoch = std::max(newest_epoch, member->ballot().newest_epoch());
    }
    return {&winner, std::move(reason), cause, newest_epoch + 1};
  }

  const Roster& roster_;
  Members candidates_;  // The best first.
  // Of those on the in-sync list: the candidates that have lost nothing, and those with no ballot.
  Members in_sync_;
  Addresses missing_;
  bool has_listed_run_ = false;  // One of those candidates has not restarted since it was listed.
  bool by_list_ = false;
  // These have no ballot in this election. If it goes by the list, only listed nodes are here.
  Addresses silent_;
  Addresses loading_;
  Addresses absent_;
  // These are not registered, and were in any epoch.
  Addresses absent_with_data_;
};

}  // namespace

Verdict Decide(const Roster& roster, bool waited) { return Count(roster).Decide(waited); }

}  // namespace lapse
