#include "replication/format/history.h"

#include <algorithm>

#include "common/token_text.h"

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

v1::Position AuthorIn(const v1::History& history, uint64_t sequence) {
  v1::Position position;
  for (const v1::Epoch& epoch : history.epochs()) {
    if (epoch.start_sequence() >= sequence && position.epoch_number() != 0) break;
    position.set_epoch_number(epoch.number());
    position.set_epoch_id(epoch.id());
    position.set_sequence(sequence);
  }
  return position;
}

bool HasEpoch(const v1::History& history, uint64_t id) {
  return std::ranges::any_of(history.epochs(),
                             [id](const auto& epoch) { return epoch.id() == id; });
}

std::string FormatToken(const v1::Position& position) {
  return JoinToken({position.epoch_number(), position.epoch_id(), position.sequence()});
}

std::optional<v1::Position> ParseToken(std::string_view text) {
  const std::optional<TokenParts> parts = SplitToken(text);
  if (!parts) return std::nullopt;
  v1::Position position;
  position.set_epoch_number((*parts)[0]);
  position.set_epoch_id((*parts)[1]);
  position.set_sequence((*parts)[2]);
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

uint64_t SharedRecords(const v1::History& one, const v1::History& other) {
  int shared = 0;
  while (shared < std::min(one.epochs_size(), other.epochs_size()) &&
         one.epochs(shared).id() == other.epochs(shared).id()) {
    ++shared;
  }
  const auto end_in = [shared](const v1::History& history) {
    return shared < history.epochs_size() ? history.epochs(shared).start_sequence() : UINT64_MAX;
  };
  return shared == 0 ? 0 : std::min(end_in(one), end_in(other));
}

}  // namespace lapse
