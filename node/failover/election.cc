#include "node/failover/election.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace lapse {
namespace {

using Member = Roster::Member;
using Members = std::vector<const Member*>;

constexpr const char* kOverride = "lapse promote --force overrides this";

uint64_t SequenceOf(const Member& member) { return member.ballot().received().sequence(); }

// Any record is more than none. After that a later epoch counts before a longer log, whose end
// that epoch has gone on without.
auto HistoryOf(const Member& member) {
  return std::tuple(SequenceOf(member) > 0, member.ballot().received().epoch_number(),
                    SequenceOf(member));
}

class Count {
 public:
  explicit Count(const Roster& roster) : roster_(roster) {
    for (const Member& member : roster.members) {
      if (member.registration.has_ballot() &&
          member.ballot().after_epoch() == roster.epoch_number()) {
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
    std::ranges::stable_sort(candidates_, [this](const Member* one, const Member* other) {
      return RankOf(*one) > RankOf(*other);
    });
  }

  Verdict Decide(bool waited) const {
    if (!silent_.empty()) return Await(silent_, "to publish a position");
    Members eligible;
    std::vector<std::string> bars;
    for (const Member* member : candidates_) {
      const std::string bar = BarOf(*member);
      if (member->registration.wish() == v1::WISH_FORCE && IsAble(*member)) {
        return Choose(*member, v1::ELECTION_CAUSE_FORCED, "an operator chose it");
      }
      bar.empty() ? eligible.push_back(member) : bars.push_back(member->address() + " " + bar);
    }
    // A node that was live is about as far as any. Without one, a better one may be starting.
    const bool live =
        std::ranges::any_of(eligible, [](auto* member) { return member->ballot().was_live(); });
    if (!live && !loading_.empty()) return Await(loading_, "to finish loading");
    if (!live && !waited) {
      if (roster_.epoch_number() == 0) return {.reason = "waiting a moment for other nodes"};
      if (!absent_.empty()) return Await(absent_, "to return, for up to election-wait");
    }
    if (eligible.empty()) {
      return {.reason = "no node can be the primary: " +
                        (bars.empty() ? "none is registered" : absl::StrJoin(bars, "; "))};
    }
    const Member& best = *eligible.front();
    if (SequenceOf(best) == 0) {
      if (const std::vector<std::string> holders = DataHolders(live); !holders.empty()) {
        return {.reason =
                    absl::StrCat(best.address(), " is empty, and may not win over the data of ",
                                 absl::StrJoin(holders, ", "), ": ", kOverride)};
      }
    }
    return Choose(best, CauseOf(live), Vacancy(live) + Merit(eligible));
  }

 private:
  static Verdict Await(const std::vector<std::string>& addresses, const char* event) {
    return {.reason = absl::StrCat("waiting for ", absl::StrJoin(addresses, ", "), " ", event)};
  }

  static bool IsAble(const Member& member) {
    return member.member().priority() > 0 && member.ballot().trouble().empty();
  }

  const std::string& LastPrimary() const {
    const auto& elections = roster_.epoch.elections();
    return (elections.empty() ? v1::Election::default_instance() : *elections.rbegin()).winner();
  }

  // All else being equal the last primary stays, so that clients need not move.
  using Rank = std::tuple<std::tuple<bool, uint64_t, uint64_t>, int64_t, bool>;
  Rank RankOf(const Member& member) const {
    return {HistoryOf(member), -int64_t{member.member().priority()},
            member.address() == LastPrimary()};
  }

  bool IsStranger(const Member& member) const {
    const uint64_t origin = roster_.epoch.origin();
    return origin != 0 && SequenceOf(member) > 0 && member.ballot().origin() != origin;
  }

  // What keeps it from winning, if anything.
  std::string BarOf(const Member& member) const {
    if (member.member().priority() == 0) return "has replica-priority 0";
    if (IsStranger(member)) return absl::StrCat("holds another cluster's data (", kOverride, ")");
    return member.ballot().trouble();
  }

  // An empty node that was live shows that the cluster was empty, as far as anyone can tell.
  std::vector<std::string> DataHolders(bool live) const {
    std::vector<std::string> holders = live ? std::vector<std::string>() : absent_with_data_;
    for (const Member* member : candidates_) {
      const bool has_data = SequenceOf(*member) > 0 && !IsStranger(*member);
      const bool failed_to_load = member->registration.loading() && member->registration.durable();
      if (has_data || (failed_to_load && !live)) holders.push_back(member->address());
    }
    return holders;
  }

  v1::ElectionCause CauseOf(bool live) const {
    if (roster_.epoch_number() == 0) return v1::ELECTION_CAUSE_FIRST;
    if (!live) return v1::ELECTION_CAUSE_RESTART;
    return roster_.epoch.resignation().empty() ? v1::ELECTION_CAUSE_LEASE_LAPSED
                                               : v1::ELECTION_CAUSE_RESIGNED;
  }

  std::string Vacancy(bool live) const {
    if (roster_.epoch_number() == 0) return "etcd knew of no earlier primary";
    if (!live) {
      return absent_.empty() ? "every node came back"
                             : "nodes came back without " + absl::StrJoin(absent_, ", ");
    }
    const std::string& resignation = roster_.epoch.resignation();
    return resignation.empty() ? absl::StrCat("the lease of ", LastPrimary(), " lapsed")
                               : absl::StrCat(LastPrimary(), " stood down as ", resignation);
  }

  static std::string Merit(const Members& eligible) {
    if (eligible.size() == 1) return ", and this was the only candidate";
    const Member& best = *eligible[0];
    const Member& next = *eligible[1];
    if (HistoryOf(best) != HistoryOf(next)) return ", and this node had the most history";
    return absl::StrCat(", and this node was level with ", next.address(),
                        best.member().priority() < next.member().priority()
                            ? " but first by replica-priority"
                            : "");
  }

  Verdict Choose(const Member& winner, v1::ElectionCause cause, std::string reason) const {
    uint64_t newest_epoch = roster_.epoch_number();
    for (const Member* member : candidates_) {
      newest_epoch = std::max(newest_epoch, member->ballot().newest_epoch());
    }
    return {&winner, std::move(reason), cause, newest_epoch + 1};
  }

  const Roster& roster_;
  Members candidates_;  // The best first.
  // Addresses. These two are registered, and have no ballot in this election.
  std::vector<std::string> silent_;
  std::vector<std::string> loading_;
  // These two are not registered. The first were in the last epoch, and the second in any.
  std::vector<std::string> absent_;
  std::vector<std::string> absent_with_data_;
};

}  // namespace

Verdict Decide(const Roster& roster, bool waited) { return Count(roster).Decide(waited); }

}  // namespace lapse
