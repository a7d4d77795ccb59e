#include "replication/history.h"

namespace lapse {

v1::Position PositionIn(const v1::History& history, uint64_t sequence) {
  v1::Position position;
  for (int i = history.epochs_size() - 1; i >= 0; --i) {
    const v1::Epoch& epoch = history.epochs(i);
    if (epoch.start_sequence() > sequence) continue;
    position.set_epoch_number(epoch.number());
    position.set_epoch_id(epoch.id());
    position.set_sequence(sequence);
    break;
  }
  return position;
}

bool LiesOn(const v1::History& history, const v1::Position& position) {
  uint64_t end_sequence = UINT64_MAX;
  for (int i = history.epochs_size() - 1; i >= 0; --i) {
    const v1::Epoch& epoch = history.epochs(i);
    if (epoch.id() == position.epoch_id() && epoch.number() == position.epoch_number()) {
      return epoch.start_sequence() <= position.sequence() && position.sequence() <= end_sequence;
    }
    end_sequence = epoch.start_sequence();
  }
  return false;
}

}  // namespace lapse
