#include "node/upstream/sentinel_calls.h"

#include <grpcpp/completion_queue.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/text.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/assembly/node.h"
#include "node/core/threads.h"
#include "node/upstream/dial.h"

namespace lapse {
namespace {

constexpr absl::Duration kViewInterval = absl::Milliseconds(200);
constexpr absl::Duration kViewTimeout = absl::Seconds(2);
// Beyond the wait that Promote has by default.
constexpr absl::Duration kSwitchTimeout = absl::Seconds(15);

class SentinelCalls {
 public:
  SentinelCalls(Node& node, const TlsFiles& tls)
      : node_(node),
        sentinel_(node.sentinel()),
        tls_(node.options().replication_uses_tls() ? &tls : nullptr) {}
  SentinelCalls(const SentinelCalls&) = delete;
  SentinelCalls& operator=(const SentinelCalls&) = delete;
  ~SentinelCalls() {
    for (auto& [peer_address, peer] : peers_) {
      if (peer.question != nullptr) peer.question->context.TryCancel();
    }
    answers_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; answers_.Next(&tag, &ok);) {
    }
  }

  absl::Duration Step() {
    if (std::vector<Sentinel::Peer> successors = sentinel_.TakeSwitch(); !successors.empty()) {
      switcher_ = StartThread("switch", [this, successors](const std::stop_token& stop) {
        Switch(successors, stop);
        sentinel_.EndSwitch();
      });
    }
    if (sentinel_.in_touch() && peers_.empty()) return kViewInterval;
    const v1::ShareViewResponse own = node_.ShareOwnView();
    const std::vector<Sentinel::Peer> wanted = sentinel_.BeginRound(own);
    for (const Sentinel::Peer& peer : wanted) Ask(peer, own.view());
    // An idle connection would count towards the peer's maxclients.
    std::erase_if(peers_, [](const auto& entry) { return entry.second.question == nullptr; });
    if (peers_.empty()) return kViewInterval;
    CollectAnswers();
    return absl::ZeroDuration();
  }

 private:
  struct Question {
    std::string address;
    grpc::ClientContext context;
    v1::ShareViewResponse answer;
    grpc::Status status;
  };
  struct Line {
    std::shared_ptr<grpc::Channel> channel;
    std::unique_ptr<Question> question;  // Null unless one is under way.
  };

  // A peer that is slow to answer holds up no other.
  void Ask(const Sentinel::Peer& peer, const v1::ClusterView& view) {
    Line& line = peers_[peer.peer_address];
    if (line.question != nullptr) return;
    if (line.channel == nullptr) line.channel = Dial(peer.peer_address, tls_);
    line.question = std::make_unique<Question>();
    Question& question = *line.question;
    question.address = peer.address;
    PreparePeerCall(question.context, node_.options(), kViewTimeout);
    v1::ShareViewRequest request;
    *request.mutable_view() = view;
    v1::AdminService::NewStub(line.channel)
        ->AsyncShareView(&question.context, request, &answers_)
        ->Finish(&question.answer, &question.status, &line);
  }

  void CollectAnswers() {
    const auto until = std::chrono::system_clock::now() + absl::ToChronoMilliseconds(kViewInterval);
    void* tag = nullptr;
    for (bool ok = false;
         answers_.AsyncNext(&tag, &ok, until) == grpc::CompletionQueue::GOT_EVENT;) {
      Line& line = *static_cast<Line*>(tag);
      const std::unique_ptr<Question> question = std::move(line.question);
      if (question->status.ok()) {
        sentinel_.OnAnswer(question->address, question->answer);
      } else {
        line.channel = nullptr;  // A new one is free of gRPC's backoff.
      }
    }
  }

  void Switch(const std::vector<Sentinel::Peer>& successors, const std::stop_token& stop) const {
    for (const Sentinel::Peer& peer : successors) {
      spdlog::info("Asking {} to take over, for SENTINEL FAILOVER", Printable(peer.address));
      grpc::ClientContext context;
      PreparePeerCall(context, node_.options(), kSwitchTimeout);
      const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
      v1::PromoteResponse response;
      const grpc::Status status = v1::AdminService::NewStub(Dial(peer.peer_address, tls_))
                                      ->Promote(&context, {}, &response);
      if (status.ok()) return;
      spdlog::warn("{} has not taken over: {}", Printable(peer.address),
                   Printable(status.error_message()));
      // After any other error the switch may yet finish.
      if (status.error_code() != grpc::FAILED_PRECONDITION) return;
    }
  }

  Node& node_;
  Sentinel& sentinel_;
  const TlsFiles* const tls_;
  grpc::CompletionQueue answers_;
  std::map<std::string, Line> peers_;  // By the address that is dialled.
  std::jthread switcher_;
};

}  // namespace

std::jthread StartSentinelCalls(Node& node, const TlsFiles& tls) {
  return StartSteps("peers", node.sentinel().wakeup(),
                    [calls = std::make_shared<SentinelCalls>(node, tls)] { return calls->Step(); });
}

}  // namespace lapse
