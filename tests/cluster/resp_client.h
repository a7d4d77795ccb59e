#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.h"

namespace lapse::cluster {

using Words = std::vector<std::string>;

// Splits at spaces. The word '' stands for an empty one.
Words Split(std::string_view line);

// A request as it goes on the wire.
std::string Encode(const Words& words);

// A connection to a loopback port. It is unset if nothing listens there.
Descriptor Dial(int port);

struct Reply {
  // One of `+OK`, `-ERR why`, `:1`, `$bytes`, `nil`, `nil array`, `[:1, $bytes]` and `closed`.
  std::string text;
  std::vector<Reply> items;
};

// Its text, with an array's items sorted in groups of `items_together`. 0 leaves them in order.
std::string SortedText(const Reply& reply, size_t items_together);

// A blocking RESP2 client that shares no code with the server. It throws if it cannot connect, if
// a reply is malformed, or if the server neither reads nor answers for lab::kPatience.
class RespClient {
 public:
  explicit RespClient(int port);

  // Each sends one request, and returns the text of the next reply.
  std::string Ask(std::string_view line) { return Run(Split(line)); }
  std::string Run(const Words& words);

  // False if the server has closed the connection.
  bool Send(std::string_view bytes);
  // Shuts the sending half of the connection.
  void EndInput();
  Reply Read();

 private:
  // False at the end of the connection.
  bool ReceiveMore();

  Descriptor socket_;
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace lapse::cluster
