#include "node/http/dashboard_survey.h"

#include <grpcpp/completion_queue.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <string_view>
#include <utility>

#include "common/address.h"
#include "lapse/v1/admin.grpc.pb.h"
#include "node/assembly/node.h"
#include "node/core/proto_times.h"
#include "node/metrics/recorder.h"
#include "node/metrics/reports.h"
#include "node/upstream/dial.h"

namespace lapse {
namespace {

constexpr size_t kMostMembers = 64;
constexpr absl::Duration kLongestWait = absl::Milliseconds(150);
constexpr absl::Duration kCallTimeout = absl::Milliseconds(1500);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(900);
// Each try adds to the peer's count of wrong passwords.
constexpr absl::Duration kRetryIntervalIfRefused = absl::Seconds(5);
// While a page is open, a call ends sooner than these after the one before began.
constexpr absl::Duration kAnswerStands = absl::Milliseconds(3500);
constexpr absl::Duration kFailureStands = absl::Seconds(10);
// Bounds on what a peer can make this node keep. A true answer is far below them.
constexpr size_t kMaxAnswerBytes = 256 << 10;
constexpr int kMostSamples = 700;

// Empty if it is no address.
std::string HostIn(std::string_view address) {
  return SplitHostPort(address).value_or(HostPort()).host;
}

// The addresses to try in turn.
std::vector<std::string> RoutesTo(const std::string& announced, const std::string& link) {
  const std::string announced_host = HostIn(announced);
  const std::string link_host = HostIn(link);
  std::vector<std::string> routes;
  if (IsHost(link_host)) routes.push_back(link);
  // A container announces a loopback address to its host. From another, that is a different node.
  const bool misleads = IsHost(link_host) && IsLoopback(announced_host) && !IsLoopback(link_host);
  if (IsHost(announced_host) && announced != link && !misleads) routes.push_back(announced);
  return routes;
}

std::string OwnAddress(const Options& options) {
  std::string host = options.announced_host.empty() ? options.bind.front() : options.announced_host;
  if (options.uses_etcd()) host = options.cluster_host();
  if (!NamesOneHost(host) || host.starts_with('-')) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), HOST_NAME_MAX);
    host = name.data();
  }
  return JoinHostPort(host, options.public_grpc_port());
}

std::string Explain(const grpc::Status& status, bool has_password) {
  switch (status.error_code()) {
    case grpc::UNAUTHENTICATED:
      return has_password ? "Its password is not the masterauth of the node that serves this page"
                          : "It wants a password: set masterauth on the node that serves this page";
    case grpc::UNIMPLEMENTED:
      return "It is not Lapse";
    case grpc::DEADLINE_EXCEEDED:
      return "It did not answer within " + absl::FormatDuration(kCallTimeout);
    default:
      // gRPC puts the cause after several clauses that only say that it failed.
      const std::string message = status.error_message();
      const size_t colon = message.rfind(": ");
      return colon == std::string::npos ? message : message.substr(colon + 2);
  }
}

// Adds to `routes` those to the neighbours that have none yet.
NodeReport ReportOf(const Survey::Member& member,
                    std::map<std::string, std::vector<std::string>>& routes) {
  NodeReport report{member.address, member.contact == Survey::Contact::kAnswering};
  if (member.answer == nullptr) return report;
  report.run_id = member.answer->status().run_id();
  report.upstream = member.answer->upstream().address();
  routes.emplace(report.upstream,
                 RoutesTo(report.upstream, member.answer->upstream().link_address()));
  for (const v1::Neighbour& replica : member.answer->replicas()) {
    auto& list = replica.has_gone_for() ? report.departed_replicas : report.replicas;
    list.push_back(replica.address());
    routes.emplace(replica.address(), RoutesTo(replica.address(), replica.link_address()));
  }
  for (const v1::ClusterMember& each : member.answer->status().failover().members()) {
    report.members.push_back(each.address());
  }
  return report;
}

// Puts the samples of `earlier` that are still wanted before those of `later`.
void KeepSamples(v1::ActivityResponse& earlier, v1::ActivityResponse& later) {
  auto& samples = *earlier.mutable_samples();
  if (earlier.status().run_id() != later.status().run_id()) samples.Clear();
  for (v1::Sample& sample : *later.mutable_samples()) {
    if (samples.empty() || sample.uptime_ms() > samples.rbegin()->uptime_ms()) {
      samples.Add(std::move(sample));
    }
  }
  const absl::Duration oldest = absl::Seconds(later.uptime().seconds()) - Recorder::kSpan;
  const int expired = std::ranges::count_if(samples, [&](const v1::Sample& sample) {
    return absl::Milliseconds(sample.uptime_ms()) < oldest;
  });
  samples.DeleteSubrange(0, std::max(expired, samples.size() - kMostSamples));
  later.mutable_samples()->Swap(&samples);
}

}  // namespace

// The node at one address, and the call to it.
class Survey::Peer {
 public:
  // The queue owns it until it has ended.
  struct Call {
    Peer* peer;  // Null once nobody wants the answer.
    absl::Duration began_at;
    bool has_password = false;
    grpc::ClientContext context;
    v1::ActivityResponse response;
    grpc::Status status;
  };

  explicit Peer(Survey& survey) : survey_(survey) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    if (call_ == nullptr) return;
    call_->peer = nullptr;
    call_->context.TryCancel();
  }

  void SetRoutes(std::vector<std::string> routes) { routes_ = std::move(routes); }

  // Empty unless its last call was answered.
  std::string upstream() const {
    return contact_ == Contact::kAnswering ? answer_.upstream().address() : "";
  }

  // Calls it, unless that has been done since `round` or it is too soon. Returns whether the
  // answer is worth waiting for.
  bool Ask(absl::Duration round) {
    const absl::Duration pause = contact_ == Contact::kUnreachable ? kRetryInterval
                                 : contact_ == Contact::kRefused   ? kRetryIntervalIfRefused
                                                                   : absl::ZeroDuration();
    if (call_ == nullptr && !routes_.empty() && asked_at_ + pause < round) Begin();
    return call_ != nullptr && call_->began_at >= round && problem_.empty();
  }

  void End(Call& call) {
    call_ = nullptr;
    asked_at_ = call.began_at;
    if (call.status.ok() && (call.response.status().run_id().empty() ||
                             call.response.ByteSizeLong() > kMaxAnswerBytes)) {
      call.status = {grpc::DATA_LOSS, "Its answer is not one that Lapse gives"};
    }
    if (!call.status.ok()) return Fail(call);
    KeepSamples(answer_, call.response);
    answer_ = std::move(call.response);
    answered_at_ = call.began_at;
    contact_ = Contact::kAnswering;
    problem_.clear();
  }

  Member Describe(const std::string& address, absl::Duration now) const {
    if (routes_.empty()) return {address, Contact::kUnreachable, "Its name is not an address"};
    Member member{address};
    if (now - asked_at_ <= (problem_.empty() ? kAnswerStands : kFailureStands)) {
      member.contact = contact_;
      member.problem = problem_;
    }
    if (now - answered_at_ <= Recorder::kSpan) {
      member.answer = &answer_;
      member.age = now - answered_at_;
    }
    return member;
  }

 private:
  void Begin() {
    const Options options = survey_.node_.options();
    if (channel_ == nullptr) {
      channel_ = Dial(routes_[failures_ % routes_.size()],
                      options.replication_uses_tls() ? &survey_.tls_ : nullptr);
    }
    call_ = new Call{this, survey_.node_.clock().Monotonic()};
    call_->has_password = !options.primary_password.value().empty();
    PreparePeerCall(call_->context, options, kCallTimeout);
    v1::ActivityRequest request;
    *request.mutable_span() = ToProto(call_->began_at - answered_at_ + kCallTimeout);
    v1::AdminService::NewStub(channel_)
        ->AsyncActivity(&call_->context, request, survey_.calls_.get())
        ->Finish(&call_->response, &call_->status, call_);
  }

  void Fail(const Call& call) {
    const grpc::StatusCode code = call.status.error_code();
    const bool refused = code == grpc::UNAUTHENTICATED || code == grpc::UNIMPLEMENTED;
    contact_ = refused ? Contact::kRefused : Contact::kUnreachable;
    problem_ = Explain(call.status, call.has_password);
    if (problem_.empty()) problem_ = "The call failed";
    // A new channel is free of gRPC's backoff, but each would fill a frozen node's backlog further.
    if (routes_.size() == 1 && channel_->GetState(false) == GRPC_CHANNEL_CONNECTING) return;
    channel_ = nullptr;
    ++failures_;
  }

  Survey& survey_;
  std::vector<std::string> routes_;
  size_t failures_ = 0;
  std::shared_ptr<grpc::Channel> channel_;
  Call* call_ = nullptr;

  // These three are of the last call that ended.
  absl::Duration asked_at_ = -absl::InfiniteDuration();
  Contact contact_ = Contact::kAsking;
  std::string problem_;

  v1::ActivityResponse answer_;
  absl::Duration answered_at_ = -absl::InfiniteDuration();
};

Survey::Survey(Node& node, const Recorder& recorder, const TlsFiles& tls)
    : node_(node),
      recorder_(recorder),
      tls_(tls),
      calls_(std::make_unique<grpc::CompletionQueue>()) {}

Survey::~Survey() {
  peers_.clear();
  calls_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; calls_->Next(&tag, &ok);) delete static_cast<Peer::Call*>(tag);
}

Survey::Result Survey::Take() {
  own_ = ReportActivity(node_, recorder_, Recorder::kSpan);
  const absl::Duration round = node_.clock().Monotonic();
  for (absl::Duration deadline = round;; deadline = round + kLongestWait) {
    Collect(deadline);
    Result result = Walk();
    bool expecting = false;
    for (const auto& [address, peer] : peers_) expecting |= peer->Ask(round);
    if (!expecting) return result;
    if (node_.clock().Monotonic() >= round + kLongestWait) break;
  }
  // This node's figures are given as those of now, and its lag may have risen meanwhile.
  own_ = ReportActivity(node_, recorder_, Recorder::kSpan);
  return Walk();
}

Survey::Result Survey::Walk() {
  const absl::Duration now = node_.clock().Monotonic();
  const Options options = node_.options();
  Result result{{{OwnAddress(options), Contact::kAnswering, "", &own_}}};
  std::map<std::string, std::vector<std::string>> routes;
  std::map<std::string, std::unique_ptr<Peer>> reached;
  ClusterWalk walk{.most_nodes = kMostMembers};
  for (const auto& [address, peer] : peers_) walk.upstreams[address] = peer->upstream();
  walk.ask = [&](const std::string& address) {
    if (address != result.members[0].address) {
      std::unique_ptr<Peer>& peer = reached[address] = std::move(peers_[address]);
      if (peer == nullptr) {
        peer = std::make_unique<Peer>(*this);
        routes.emplace(address, RoutesTo(address, ""));
      }
      if (routes.contains(address)) peer->SetRoutes(routes[address]);
      result.members.push_back(peer->Describe(address, now));
    }
    NodeReport report = ReportOf(result.members.back(), routes);
    // With `peer-host`, only a link tells where to dial.
    std::erase_if(report.members, [&](const std::string& member) {
      return !options.peer_host.empty() && !peers_.contains(member);
    });
    return report;
  };
  result.reports = walk.From(result.members[0].address);
  result.truncated = walk.truncated;
  peers_ = std::move(reached);
  return result;
}

void Survey::Collect(absl::Duration deadline) {
  auto until = std::chrono::system_clock::now() +
               absl::ToChronoMicroseconds(deadline - node_.clock().Monotonic());
  void* tag = nullptr;
  for (bool ok = false; calls_->AsyncNext(&tag, &ok, until) == grpc::CompletionQueue::GOT_EVENT;) {
    const std::unique_ptr<Peer::Call> call(static_cast<Peer::Call*>(tag));
    if (call->peer != nullptr) call->peer->End(*call);
    until = std::chrono::system_clock::now();
  }
}

}  // namespace lapse
