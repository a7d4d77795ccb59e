#include "replication/stream/message.h"

#include "storage/keyspace/locked_stripes.h"

namespace lapse {

uint64_t MessageSequencer::SequenceOf(const Message& message) {
  if (const uint64_t known = message.sequence; known != Message::kUnsequenced) return known;
  if (!last_sequence_) {
    // A transaction appends its records before it lets go of its stripes.
    for (size_t stripe = 0; stripe < journal_.store().stripe_count(); ++stripe) {
      const LockedStripes waits_for_the_stripe(journal_.store(), StripeSet::Of(stripe),
                                               IfPaused::kEnter);
    }
    last_sequence_ = journal_.log().last_sequence();
  }
  message.sequence = *last_sequence_;
  return *last_sequence_;
}

}  // namespace lapse
