#include "tests/cluster/resp_client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/lab/os/wait.h"
#include "common/text.h"

namespace lapse::cluster {

Words Split(std::string_view line) {
  Words words = absl::StrSplit(ToAbsl(line), ' ', absl::SkipEmpty());
  for (std::string& word : words) {
    if (word == "''") word.clear();
  }
  return words;
}

std::string Encode(const Words& words) {
  std::string bytes = absl::StrCat("*", words.size(), "\r\n");
  for (const std::string& word : words) {
    absl::StrAppend(&bytes, "$", word.size(), "\r\n", word, "\r\n");
  }
  return bytes;
}

Descriptor Dial(int port) {
  Descriptor connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const timeval patience = absl::ToTimeval(lab::kPatience);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  return connection;
}

std::string SortedText(const Reply& reply, size_t items_together) {
  if (reply.items.empty() || items_together == 0) return reply.text;
  Words groups;
  for (size_t i = 0; i < reply.items.size(); ++i) {
    if (i % items_together == 0) groups.emplace_back();
    groups.back() += reply.items[i].text;
  }
  std::ranges::sort(groups);
  return absl::StrJoin(groups, " ");
}

RespClient::RespClient(int port) : socket_(Dial(port)) {
  if (!socket_) throw std::runtime_error(absl::StrCat("cannot connect to port ", port));
}

std::string RespClient::Run(const Words& words) {
  Send(Encode(words));
  return Read().text;
}

bool RespClient::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count < 0 && errno == EAGAIN) throw std::runtime_error("the server does not read");
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

void RespClient::EndInput() { shutdown(socket_.get(), SHUT_WR); }

Reply RespClient::Read() {
  while (buffer_.find("\r\n", consumed_) == std::string::npos) {
    if (!ReceiveMore()) return {"closed"};
  }
  const size_t end = buffer_.find("\r\n", consumed_);
  const std::string line = buffer_.substr(consumed_, end - consumed_);
  consumed_ = end + 2;
  if (line.find_first_of("+-:") == 0) return {line};
  if (line == "$-1") return {"nil"};
  if (line == "*-1") return {"nil array"};
  if (line.find_first_of("$*") != 0) throw std::runtime_error("not a reply: " + Quoted(line));

  const size_t length = std::stoul(line.substr(1));
  if (line[0] == '*') {
    Reply array{"["};
    for (size_t i = 0; i < length; ++i) {
      array.items.push_back(Read());
      if (array.items.back().text == "closed") return {"closed"};
      absl::StrAppend(&array.text, i == 0 ? "" : ", ", array.items.back().text);
    }
    array.text += "]";
    return array;
  }
  while (buffer_.size() - consumed_ < length + 2) {
    if (!ReceiveMore()) return {"closed"};
  }
  const size_t start = std::exchange(consumed_, consumed_ + length + 2);
  if (buffer_.compare(start + length, 2, "\r\n") != 0) {
    throw std::runtime_error("a bulk string is longer than it declares");
  }
  return {"$" + buffer_.substr(start, length)};
}

bool RespClient::ReceiveMore() {
  buffer_.erase(0, std::exchange(consumed_, 0));
  std::array<char, 65'536> block;
  const ssize_t count = TEMP_FAILURE_RETRY(recv(socket_.get(), block.data(), block.size(), 0));
  if (count < 0 && errno == EAGAIN) throw std::runtime_error("the server does not answer");
  if (count > 0) buffer_.append(block.data(), count);
  return count > 0;
}

}  // namespace lapse::cluster
