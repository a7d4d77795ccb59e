#include "tests/support/memory_link.h"

#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "common/check.h"

namespace lapse {
namespace {

std::string TakeFront(std::string& bytes, size_t count) {
  std::string front = bytes.substr(0, count);
  bytes.erase(0, count);
  return front;
}

}  // namespace

absl::Status MemoryLink::Connect() {
  Cut();
  absl::Cleanup cut_on_error = [this] { Cut(); };
  receiver_.emplace(replica_->journal(), replica_->applier(), replica_->primary_clock(),
                    replica_->id());
  sender_.emplace(primary_->journal(), primary_->applier(), primary_->deadline_clock(),
                  primary_->id());
  const uint64_t epoch = replica_->options().primary.value_or(PrimaryAddress()).elected_epoch;
  LAPSE_ASSIGN_OR_RETURN(const v1::Hello hello,
                         receiver_->MakeHello(replica_->roles().may_be_wiped(), epoch));
  absl::StatusOr<v1::FollowResponse> first = sender_->Begin(hello);
  if (!first.ok()) {
    LAPSE_RETURN_IF_ERROR(receiver_->Receive(sender_->ChainResponse()));
    return first.status();
  }
  ++(first->start().full_sync() ? full_syncs_ : resumes_);
  in_flight_.push_back(*std::move(first));
  // An address that outlasts a restart.
  primary_->links().AddReplica(
      {.host = absl::StrFormat("%p", &replica_), .node_id = replica_->id()}, *sender_);
  std::move(cut_on_error).Cancel();
  return absl::OkStatus();
}

void MemoryLink::Cut() {
  if (!connected()) return;
  primary_->links().RemoveReplica(*sender_);
  replica_->links().OnUpstreamDown("the link was cut");
  sender_.reset();
  receiver_.reset();
  in_flight_.clear();
  probes_in_flight_.clear();
}

bool MemoryLink::probing() const {
  return connected() && (receiver_->started() || receiver_->MustWait(in_flight_.front()));
}

void MemoryLink::Probe() { sender_->OnProbe(receiver_->MakeProbe()); }

void MemoryLink::SendProbe() { probes_in_flight_.push_back(receiver_->MakeProbe()); }

void MemoryLink::DeliverProbe() {
  if (probes_in_flight_.empty()) return;
  sender_->OnProbe(probes_in_flight_.front());
  probes_in_flight_.pop_front();
}

absl::StatusOr<bool> MemoryLink::Send() {
  v1::FollowResponse response;
  absl::StatusOr<bool> filled = sender_->Next(response);
  if (!filled.ok()) Cut();
  if (filled.value_or(false)) in_flight_.push_back(std::move(response));
  return filled;
}

absl::StatusOr<bool> MemoryLink::Deliver(size_t max_bytes) {
  if (in_flight_.empty() || receiver_->MustWait(in_flight_.front())) return false;
  v1::FollowResponse& oldest = in_flight_.front();
  v1::FollowResponse response;
  if (oldest.log().size() + oldest.snapshot().size() <= max_bytes) {
    response = std::move(oldest);
    in_flight_.pop_front();
  } else if (!oldest.log().empty()) {
    if (oldest.has_digests()) response.set_allocated_digests(oldest.release_digests());
    response.set_log(TakeFront(*oldest.mutable_log(), max_bytes));
  } else {
    response.set_snapshot(TakeFront(*oldest.mutable_snapshot(), max_bytes));
  }
  if (absl::Status status = receiver_->Receive(response); !status.ok()) {
    Cut();
    return status;
  }
  replica_->links().OnUpstreamMessage(replica_->clock().Monotonic());
  if (!replica_->loading()) replica_->roles().may_be_wiped() = false;
  return true;
}

absl::Status MemoryLink::Transfer() {
  if (!connected()) {
    LAPSE_RETURN_IF_ERROR(Connect());
  }
  while (true) {
    LAPSE_ASSIGN_OR_RETURN(const bool sent, Send());
    LAPSE_ASSIGN_OR_RETURN(const bool delivered, Deliver());
    if (!sent && !delivered) return absl::OkStatus();
  }
}

absl::Status MemoryLink::CatchUp() {
  LAPSE_RETURN_IF_ERROR(Transfer());
  replica_.Apply();
  return replica_->applier().error();
}

}  // namespace lapse
